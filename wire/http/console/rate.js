// Rates over the last minute, from the server's counters.

import { html } from "./ui.js";

const SAMPLES = 60;

export class Rate {
  /** @type {number[]} */
  samples = [];
  /** @type {{ total: number, atMs: number } | null} */
  last = null;

  /** @param {number} total */
  observe(total) {
    const atMs = performance.now();
    // A counter that falls has started again with the server.
    if (this.last) this.samples.push((Math.max(0, total - this.last.total) * 1000) / (atMs - this.last.atMs));
    this.samples = this.samples.slice(-SAMPLES);
    this.last = { total, atMs };
    return this;
  }

  get now() {
    return Math.round(this.samples.at(-1) ?? 0);
  }

  draw() {
    const top = Math.max(1, ...this.samples) * 1.1;
    const first = SAMPLES - this.samples.length;
    const points = this.samples.map((rate, index) => `${first + index},${98 - (96 * rate) / top}`).join(" ");
    return html`<svg viewBox="0 0 ${SAMPLES - 1} 100" preserveAspectRatio="none" aria-hidden="true">
      <polygon points="${first},100 ${points} ${SAMPLES - 1},100" /><polyline points=${points} />
    </svg>`;
  }

  /**
   * @param {string} title
   * @param {(rate: number) => string} format
   */
  tile(title, format) {
    return html`<section><h2>${title}</h2><output>${format(this.now)}</output>${this.draw()}</section>`;
  }
}
