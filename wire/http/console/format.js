// Numbers, times and bytes as people read them.

/** @param {number} number */
export const count = (number) => number.toLocaleString("en");

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} ms */
export const time = (ms) => new Date(ms).toISOString().replace("T", " ").replace("Z", "");

/**
 * A date, or a date and a time. Without an offset it is in UTC.
 * @param {string} text
 */
export function parseTime(text) {
  const iso = text.trim().replace(" ", "T");
  return /^\d{4}-\d\d-\d\d/.test(iso) ? Date.parse(/T[\d:.]+$/.test(iso) ? `${iso}Z` : iso) : NaN;
}

/** @param {string} text */
export function requireTime(text) {
  const ms = parseTime(text);
  // JavaScript takes 30 February for a day in March.
  const day = text.trim().slice(0, 10);
  if (Number.isNaN(ms) || !time(Date.parse(day)).startsWith(day)) throw new Error("Write the time like 2026-01-31 14:30, in UTC or with an offset.");
  return ms;
}

/**
 * Whether it is bytes that were forced into text.
 * @param {string} text
 */
export const isGarbled = (text) => /[^\P{Cc}\t\r\n]|\uFFFD/u.test(text);

/**
 * Indents JSON without parsing it into values, which would round long numbers and drop repeated names. Null if it is not JSON.
 * @param {string} text
 */
export function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  let depth = 0;
  const line = (/** @type {number} */ step) => `\n${"  ".repeat(Math.min((depth += step), 40))}`;
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    return token === "," ? token + line(0) : token === ":" ? ": " : token.trim();
  });
}
