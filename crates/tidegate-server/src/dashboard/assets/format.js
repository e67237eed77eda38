// Figures as people read them.

/** @param {number} value @param {Intl.NumberFormatOptions} [options] */
export const number = (value, options) => value.toLocaleString("en", options);

/** `0.25`, `12.3`, `1.2K`. @param {number} value */
export const compact = (value) =>
  number(value, value < 1 ? { maximumFractionDigits: 2 } : { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value @param {string} noun */
export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  const share = part / Math.max(whole, 1);
  return part > 0 && share < 0.001 ? "<0.1%" : number(share, { style: "percent", maximumFractionDigits: 1 });
}

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 1) return `${compact(seconds * 1000)} ms`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86_400)} days`;
}

/** The time of day in the browser's zone. @param {number} unixSeconds */
export const clock = (unixSeconds) => new Date(unixSeconds * 1000).toLocaleTimeString("en-GB");

/** Such as `in 12 s` or `3 min ago`. @param {number} unixSeconds */
export function relative(unixSeconds) {
  const ahead = unixSeconds - Date.now() / 1000;
  if (Math.abs(ahead) < 1) return "now";
  return ahead > 0 ? `in ${span(ahead)}` : `${span(-ahead)} ago`;
}
