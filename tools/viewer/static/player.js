// The time slider and Play button, for a recording.

import { findElement, setText } from "./dom.js";

export class Player {
  #slider = findElement("#slider");
  #button = findElement("#play");
  #clockTime = null; // ms, of the last advance; null while paused

  constructor() {
    this.#button.onclick = () => {
      if (this.#isAtEnd) this.#slider.value = this.#slider.min;
      this.#setPlaying(this.#clockTime === null);
    };
  }

  /** In seconds. Empty for the end, which the slider's rounding may fall just short of. */
  advanceTime() {
    if (this.#clockTime !== null) {
      this.#slider.valueAsNumber += (performance.now() - this.#clockTime) / 1000;
      this.#setPlaying(!this.#isAtEnd);
    }
    return this.#slider.disabled || this.#isAtEnd ? "" : this.#slider.value;
  }

  update({ range: [min, max], time }) {
    if (this.#slider.disabled) Object.assign(this.#slider, { min, max, value: time, disabled: false });
  }

  get #isAtEnd() {
    return this.#slider.valueAsNumber >= Number(this.#slider.max) - 1e-6;
  }

  #setPlaying(isPlaying) {
    this.#clockTime = isPlaying ? performance.now() : null;
    setText(this.#button, isPlaying ? "Pause" : "Play");
  }
}
