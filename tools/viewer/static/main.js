// Polls the server for snapshots, and shows them.

import { fetchJson } from "./api.js";
import { listVisibleCharts, markStaleCharts, requestDrawing, updateCaptions } from "./charts.js";
import { Controls } from "./controls.js";
import { IS_LIVE, createElement, findElement, renderList, setText, showText, sleep } from "./dom.js";
import { Player } from "./player.js";

const LIVE_INTERVAL_MS = 250;
const RECORDING_INTERVAL_MS = 80;
const RETRY_INTERVAL_MS = 1000;
const STALE_AGE_MS = 2500;
const STALE_CHART_AGE_MS = 3500;
const LEVEL_BY_MODE = { starting: "active", running: "active", stopping: "active", fault: "bad" };

const controls = IS_LIVE ? new Controls() : null;
const player = IS_LIVE ? null : new Player();
let snapshot, errorText;
let requestTime = performance.now(); // of `snapshot`

function showStatus() {
  const age = performance.now() - requestTime;
  const ageText = controls && age > STALE_AGE_MS && `no update for ${(age / 1000).toFixed(0)} s`;
  const reason = errorText || ageText || snapshot?.stale;
  const isFresh = !reason && Boolean(snapshot?.mode);
  document.body.classList.toggle("stale", !isFresh);
  showText(findElement("#stale"), reason && `${snapshot?.mode ? "Stale data" : "No data"}: ${reason}.`);
  const [modeBadge, calibrationBadge] = [findElement("#mode"), findElement("#calibration")];
  setText(modeBadge, isFresh ? snapshot.mode : "unknown");
  modeBadge.className = `badge ${isFresh ? (LEVEL_BY_MODE[snapshot.mode] ?? "") : "warning"}`;
  showText(calibrationBadge, isFresh && (snapshot.mismatch ? "mismatch" : snapshot.calibrated ? "calibrated" : "not calibrated"));
  calibrationBadge.className = `badge ${snapshot?.mismatch ? "bad" : snapshot?.calibrated ? "good" : "warning"}`;
  controls?.setEnabled(isFresh);
  if (IS_LIVE) markStaleCharts(performance.now() - STALE_CHART_AGE_MS);
}

function showSnapshot() {
  const { name, plant, time, fault, mismatch, timing, probing, events, sections } = snapshot;
  document.title = name ? `${name} - dualctl` : "dualctl";
  setText(findElement("#name"), name ?? "dualctl");
  const details = [player && "recording", plant, snapshot.mode && `${time.toFixed(player ? 2 : 0)} s`];
  setText(findElement("#details"), details.filter(Boolean).join(" · "));
  findElement("#fault").hidden = !fault;
  setText(findElement("#fault b"), fault ? `Fault: ${fault.text}` : "");
  setText(findElement("#fault span"), (controls && fault?.remedy) || "");
  showText(findElement("#mismatch"), mismatch && `The model does not match the robot: ${mismatch}`);
  setText(findElement("#timing"), timing ?? "");
  setText(findElement("#probing p"), probing?.text ?? "");
  renderList(findElement("#probing .shares"), probing?.shares ?? [], ([parameter, share]) => [
    createElement("span", {}, parameter),
    createElement("progress", { value: share }),
    createElement("span", {}, `${(100 * share).toFixed(0)} %`),
  ]);
  renderList(findElement("#events ol"), events ?? [], (event) => {
    const text = createElement("span", { className: event.kind }, `${event.kind}: ${event.message}`);
    return createElement("li", {}, createElement("time", {}, `${event.time.toFixed(1)} s`), text);
  });
  updateCaptions(sections);
}

async function pollSnapshots() {
  let shownQuery;
  while (true) {
    const startTime = performance.now();
    const parameters = {
      time: player?.advanceTime() ?? "",
      window: findElement("#window").value,
      parameter_window: findElement("#parameter-window").value,
      charts: listVisibleCharts(),
    };
    const query = JSON.stringify([parameters, innerWidth]);
    try {
      if (!document.hidden && (controls || query !== shownQuery)) {
        snapshot = await fetchJson("/snapshot", parameters);
        [requestTime, errorText] = [startTime, null];
        showSnapshot();
        const updated = (controls ?? player).update(snapshot);
        showStatus();
        requestDrawing(snapshot.sections, startTime);
        await updated;
        shownQuery = query;
      }
    } catch (error) {
      errorText = error.message;
      showStatus();
    }
    await sleep(errorText ? RETRY_INTERVAL_MS : IS_LIVE ? LIVE_INTERVAL_MS : RECORDING_INTERVAL_MS);
  }
}

setInterval(showStatus, 250);
pollSnapshots();
