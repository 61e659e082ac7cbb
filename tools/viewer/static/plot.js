// Draws one chart (tools/plotting/chart.py) with BokehJS.

import { buildUrl } from "./api.js";
import { createElement, findElement } from "./dom.js";

export const STYLES = JSON.parse(findElement("#styles").textContent);
const LAYER_NAMES = Object.keys(STYLES);
const TIME_LABEL = "time (s)"; // replaced by a unit on each tick, which saves a row
const RADIANS_PER_PIXEL = 0.01;

/** Loaded after the page's own code, so that Stop works before the charts do. */
export async function loadBokeh() {
  for (const name of ["bokeh.min.js", "bokeh-api.min.js"]) {
    await new Promise((onload, onerror) => {
      document.head.append(createElement("script", { src: buildUrl(`/assets/${name}`), onload, onerror }));
    });
  }
  Bokeh.set_log_level("warn");
  skipUnchangedStyleSheets();
}

/** BokehJS 3.10 rewrites a style element for each renderer on each paint, which is a third of its time. */
function skipUnchangedStyleSheets() {
  const prototype = Bokeh.require?.("core/dom").InlineStyleSheet?.prototype;
  const update = prototype?._update;
  if (!update) return;
  prototype._update = function (css) {
    if (css !== this.css) update.call(this, css);
  };
}

function decodeArray(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  return new Float64Array(bytes.buffer);
}

export class Plot {
  #element;
  #figure;
  #view;
  #chart;
  #sources = new Map();
  #azimuth = -1.1;
  #elevation = 0.35;

  constructor(element, chart) {
    const isSpace = chart.projection === "space";
    const figure = Bokeh.Plotting.figure({
      sizing_mode: "stretch_both",
      tools: [],
      toolbar_location: null,
      x_range: chart.x_range,
      y_range: chart.y_range,
      y_axis_type: chart.projection === "log" ? "log" : "linear",
      outline_line_color: null,
      min_border_left: isSpace ? 0 : 52,
    });
    for (const [axis, label] of [[figure.xaxis, chart.x_label], [figure.yaxis, chart.y_label]]) {
      axis.visible = !isSpace;
      axis.axis_label = label && label !== TIME_LABEL ? new Bokeh.PlainText({ text: label }) : null;
      axis.axis_label_text_font_style = "normal";
      axis.axis_label_text_font_size = axis.major_label_text_font_size = "11px";
      axis.axis_line_color = axis.major_tick_line_color = "#b4bac2";
      axis.minor_tick_line_color = null;
    }
    if (chart.x_label === TIME_LABEL) figure.xaxis.formatter = new Bokeh.PrintfTickFormatter({ format: "%f s" });
    for (const axis of figure.below) axis.ticker.desired_num_ticks = 4;
    for (const axis of figure.left) axis.ticker.desired_num_ticks = 4;
    figure.grid.grid_line_color = isSpace ? null : "#eceef1";
    [this.#element, this.#figure] = [element, figure];
    if (isSpace) this.#enableOrbit();
  }

  async update(chart) {
    this.#chart = chart;
    this.#updateModels();
    if (!this.#view) {
      this.#view = await Bokeh.Plotting.show(this.#figure, this.#element);
      this.#updateModels(); // equal scales need the frame's size
    }
    await this.#view.ready;
  }

  remove() {
    this.#view?.remove();
    this.#figure.document?.clear();
  }

  #updateModels() {
    const { layers, projection } = this.#chart;
    for (const name of Object.keys(layers)) if (!this.#sources.has(name)) this.#addLayer(name);
    for (const [name, source] of this.#sources) {
      const coordinates = layers[name]?.map(decodeArray);
      const [x, y] = coordinates && projection === "space" ? this.#projectPoints(coordinates) : (coordinates ?? [[], []]);
      if (x.length || source.data.x.length) source.setv({ data: { x, y } }, { check_eq: false });
    }
    const [xRange, yRange] = this.#getRanges();
    this.#figure.x_range.setv({ start: xRange[0], end: xRange[1] });
    this.#figure.y_range.setv({ start: yRange[0], end: yRange[1] });
  }

  #addLayer(name) {
    const { kind, color, alpha, width, dash } = STYLES[name];
    const source = new Bokeh.ColumnDataSource({ data: { x: [], y: [] } });
    const figure = this.#figure;
    const options = { x: { field: "x" }, y: { field: "y" }, source, name };
    if (kind === "area") figure.patch({ ...options, fill_color: color, fill_alpha: alpha, line_color: null });
    else if (kind === "points") figure.scatter({ ...options, size: width, fill_color: color, line_color: null });
    else {
      const line = { line_color: color, line_alpha: alpha, line_width: width, line_dash: dash };
      figure.line({ ...options, ...line, line_cap: width > 3 ? "round" : "butt" });
    }
    figure.renderers = figure.renderers.toSorted((a, b) => LAYER_NAMES.indexOf(a.name) - LAYER_NAMES.indexOf(b.name));
    this.#sources.set(name, source);
  }

  /** For a plane or space, one range is widened until the scales are equal. */
  #getRanges() {
    const { x_range, y_range, projection } = this.#chart;
    const frame = this.#view?.frame.bbox;
    if (!frame?.width || !frame.height || !["plane", "space"].includes(projection)) return [x_range, y_range];
    const scale = Math.max((x_range[1] - x_range[0]) / frame.width, (y_range[1] - y_range[0]) / frame.height);
    const widenRange = ([low, high], pixels) => [-1, 1].map((sign) => (low + high + sign * scale * pixels) / 2);
    return [widenRange(x_range, frame.width), widenRange(y_range, frame.height)];
  }

  /** As `project_points` in chart.py. */
  #projectPoints([x, y, z]) {
    const [cos, sin] = [Math.cos(this.#azimuth), Math.sin(this.#azimuth)];
    const [zFactor, depthFactor] = [Math.cos(this.#elevation), Math.sin(this.#elevation)];
    return [
      x.map((_, index) => y[index] * cos - x[index] * sin),
      x.map((_, index) => z[index] * zFactor - (x[index] * cos + y[index] * sin) * depthFactor),
    ];
  }

  #enableOrbit() {
    this.#element.classList.add("space");
    this.#element.title = "Drag to rotate";
    this.#element.onpointermove = ({ buttons, movementX, movementY }) => {
      if (!buttons) return;
      this.#azimuth -= RADIANS_PER_PIXEL * movementX;
      this.#elevation = Math.min(Math.max(this.#elevation + RADIANS_PER_PIXEL * movementY, -0.5), Math.PI / 2);
      this.#updateModels();
    };
  }
}
