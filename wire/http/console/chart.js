// Rates over the last minute, from the server's counters.

import { element } from "./elements.js";

const SAMPLES = 60;
const SVG = "http://www.w3.org/2000/svg";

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
    const chart = document.createElementNS(SVG, "svg");
    chart.setAttribute("viewBox", `0 0 ${SAMPLES - 1} 100`);
    chart.setAttribute("preserveAspectRatio", "none");
    for (const [tag, shape] of Object.entries({ polygon: `${first},100 ${points} ${SAMPLES - 1},100`, polyline: points })) {
      chart.appendChild(document.createElementNS(SVG, tag)).setAttribute("points", shape);
    }
    return chart;
  }

  /**
   * @param {string} title
   * @param {(rate: number) => string | number} format
   */
  tile(title, format) {
    return element("section", {}, element("h2", {}, title), element("output", {}, format(this.now)), this.draw());
  }
}
