// The operator's buttons and forms, for a running daemon.

import { fetchJson, sendCommand } from "./api.js";
import { createElement, findElement, renderList, setText, showText } from "./dom.js";

const INITIAL_KEY = "planner.curiosity";
const REPLY_DISPLAY_MS = 10_000;

export class Controls {
  #snapshot;
  #revision;
  #settings = [];
  #replyTimer;
  #keySelect = findElement("#settings select");
  #valueInput = findElement("#settings input");
  #isValueEdited = false;

  constructor() {
    for (const command of ["start", "reset", "stop"]) {
      findElement(`#${command}`).onclick = () => this.#sendButtonCommand(command);
    }
    // A touch that moves a little produces no click.
    findElement("#stop").onpointerdown = ({ pointerType }) => pointerType === "touch" && this.#sendButtonCommand("stop");
    addEventListener("keydown", ({ key }) => key === "Escape" && this.#sendButtonCommand("stop"));
    this.#handleSubmit("#goal", () => this.#sendGoal());
    this.#handleSubmit("#settings", () => this.#sendSetting());
    this.#valueInput.oninput = () => (this.#isValueEdited = true);
    this.#keySelect.onchange = () => {
      this.#isValueEdited = false;
      setText(findElement("#settings output"), "");
      this.#showSetting();
    };
  }

  /** Stop is never disabled. */
  setEnabled(isFresh) {
    const mode = this.#snapshot?.mode;
    findElement("#start").disabled = !isFresh || !["idle", "stopping"].includes(mode);
    findElement("#reset").disabled = !isFresh || mode !== "fault";
    for (const button of document.querySelectorAll("form button")) button.disabled = !isFresh;
  }

  async update(snapshot) {
    this.#snapshot = snapshot;
    if (!snapshot.name || snapshot.revision === this.#revision) return;
    const { goals, settings } = await fetchJson("/forms");
    [this.#revision, this.#settings] = [snapshot.revision, settings];
    renderList(findElement("#goal .fields"), goals, ({ name, unit, value }) => {
      const input = createElement("input", { name, type: "number", step: "any", value: value ?? "" });
      return createElement("label", {}, unit ? `${name} (${unit})` : name, input);
    });
    renderList(this.#keySelect, settings.map(({ key }) => key), (key) => {
      return createElement("option", { selected: key === INITIAL_KEY }, key);
    });
    this.#showSetting();
  }

  #showSetting() {
    const { value, help } = this.#settings.find(({ key }) => key === this.#keySelect.value);
    if (!this.#isValueEdited) this.#valueInput.value = value;
    setText(findElement("#settings small"), help);
  }

  async #sendButtonCommand(command) {
    const banner = findElement("#command-reply");
    clearTimeout(this.#replyTimer);
    showText(banner, "");
    try {
      await sendCommand(command, {}, this.#snapshot);
    } catch (error) {
      banner.className = "banner bad";
      if (command === "stop") {
        showText(banner, `Stop is NOT confirmed: ${error.message}. Use the stop switch.`);
      } else {
        showText(banner, error.message);
        this.#replyTimer = setTimeout(() => showText(banner, ""), REPLY_DISPLAY_MS);
      }
    }
  }

  #handleSubmit(section, send) {
    const output = findElement(`${section} output`);
    findElement(`${section} form`).onsubmit = async (event) => {
      event.preventDefault();
      try {
        [output.textContent, output.className] = [await send(), ""];
      } catch (error) {
        [output.textContent, output.className] = [error.message, "bad"];
      }
    };
  }

  async #sendGoal() {
    const inputs = [...document.querySelectorAll("#goal input")].filter((input) => input.value);
    const values = Object.fromEntries(inputs.map((input) => [input.name, input.valueAsNumber]));
    const { goal } = await sendCommand("goal", { values, home: true }, this.#snapshot);
    return `Goal: ${formatAssignments(goal) || "stay near the start"}`;
  }

  async #sendSetting() {
    const settings = [`${this.#keySelect.value}=${this.#valueInput.value}`];
    const { changed } = await sendCommand("set", { settings }, this.#snapshot);
    this.#isValueEdited = false;
    return formatAssignments(changed) || "No key has changed.";
  }
}

function formatAssignments(values) {
  return Object.entries(values).map(([name, value]) => `${name} = ${JSON.stringify(value)}`).join(", ");
}
