// The sections of charts. Only charts on screen are requested and drawn.

import { IS_LIVE, createElement, findElement, renderList, setText, sleep } from "./dom.js";
import { Plot, STYLES, loadBokeh } from "./plot.js";

const BATCH_SIZE = 4; // so that drawing never holds up a click on Stop for long
const PAUSE_FACTOR = 3; // times the drawing time, since the browser may share its cores with the daemon
const MAX_PAUSE_MS = 1500;

const cards = new Map();
const pendingCharts = new Map();
const visibleKeys = new Set();
const bokehLoaded = loadBokeh();
let modelSignature, drawing;

const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) visibleKeys.add(target.id);
    else visibleKeys.delete(target.id);
  }
});

export function listVisibleCharts() {
  return [...visibleKeys].sort().join(",");
}

export function updateCaptions(sections) {
  const signature = JSON.stringify(Object.values(sections).map((charts) => charts.map((chart) => chart.title)));
  if (signature !== modelSignature) removeCards();
  modelSignature = signature;
  for (const [section, charts] of Object.entries(sections)) {
    for (const chart of charts) {
      const card = cards.get(chart.key) ?? createCard(section, chart);
      setText(card.caption, chart.caption);
      setText(card.note, chart.note);
      card.note.className = chart.level;
    }
    const layerNames = new Set(charts.flatMap((chart) => chart.layer_names));
    const styles = Object.keys(STYLES).filter((name) => layerNames.has(name)).map((name) => STYLES[name]);
    const stylesByLabel = new Map(styles.filter((style) => style.label).map((style) => [style.label, style]));
    renderList(findElement(`#${section} .legend`), [...stylesByLabel.values()], createLegendEntry);
  }
}

/** A chart that is still waiting keeps its position in the queue, and gets the new data. */
export function requestDrawing(sections, requestTime) {
  for (const chart of Object.values(sections).flat()) {
    if (chart.layers) pendingCharts.set(chart.key, { ...chart, requestTime });
  }
  drawing ??= drawPendingCharts().finally(() => (drawing = null));
}

/** Fades each chart whose data were requested before `time`, as when it has just scrolled into view. */
export function markStaleCharts(time) {
  for (const card of cards.values()) card.plotElement.classList.toggle("outdated", card.requestTime < time);
}

async function drawPendingCharts() {
  await bokehLoaded;
  while (pendingCharts.size) {
    const isRobot = (chart) => Number(chart.key.startsWith("robot"));
    const batch = [...pendingCharts.values()].sort((a, b) => isRobot(b) - isRobot(a)).slice(0, BATCH_SIZE);
    const needsPause = IS_LIVE && batch.every((chart) => cards.get(chart.key).plot);
    const startTime = performance.now();
    for (const chart of batch) pendingCharts.delete(chart.key);
    await Promise.all(batch.map(drawChart));
    await sleep(needsPause ? Math.min(PAUSE_FACTOR * (performance.now() - startTime), MAX_PAUSE_MS) : 0);
  }
}

function drawChart(chart) {
  const card = cards.get(chart.key);
  card.plot ??= new Plot(card.plotElement, chart);
  card.requestTime = chart.requestTime;
  return card.plot.update(chart);
}

function createCard(section, { key, title }) {
  const [caption, note] = [createElement("span"), createElement("small")];
  const plotElement = createElement("div", { className: "plot" });
  const heading = createElement("figcaption", {}, createElement("b", { title }, title), caption, note);
  const element = createElement("figure", { id: key }, heading, plotElement);
  findElement(`#${section} .charts`).append(element);
  observer.observe(element);
  cards.set(key, { element, caption, note, plotElement });
  return cards.get(key);
}

function removeCards() {
  observer.disconnect();
  for (const card of cards.values()) {
    card.plot?.remove();
    card.element.remove();
  }
  cards.clear();
  pendingCharts.clear();
  visibleKeys.clear();
}

function createLegendEntry({ kind, color, alpha, width, dash, label }) {
  const swatch = createElement("i");
  Object.assign(swatch.style, {
    width: kind === "points" ? "9px" : "18px",
    borderTop: `${kind === "line" ? Math.max(width, 2) : 9}px ${dash.length ? (dash[0] > 2 ? "dashed" : "dotted") : "solid"} ${color}`,
    borderRadius: kind === "points" ? "50%" : "0",
    opacity: alpha,
  });
  return createElement("span", {}, swatch, label);
}
