/** @import {Usage} from "./types.js" */
import { h } from "./dom.js";

/** @param {number} n */
export function compact(n) {
	return n.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });
}

/** @param {number} n @param {string} noun */
export function count(n, noun) {
	return `${compact(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/** @param {Usage} usage */
export function tokens(usage) {
	return usage.input + usage.output + usage.cacheRead + usage.cacheWrite;
}

/** Gives the two largest units. @param {number} ms */
function span(ms) {
	const s = Math.max(0, Math.round(ms / 1000));
	if (s < 60) return `${s}s`;
	if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
	if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
	return `${Math.floor(s / 86400)}d ${Math.floor(s / 3600) % 24}h`;
}

/** @param {number} ms */
export function duration(ms) {
	if (ms < 1000) return `${Math.round(ms)}\u00a0ms`;
	return ms < 60000 ? `${(ms / 1000).toFixed(1)}\u00a0s` : span(ms);
}

/** Turns a failure's reason, such as "rate_limit", into words. @param {string | undefined} reason */
export function words(reason) {
	return (reason ?? "unknown").replaceAll("_", " ");
}

/** @type {Record<string, (ms: number) => string>} */
const readings = {
	until: (ms) => span(-ms),
	since: span,
	ago: (ms) => (ms < 60000 ? "just now" : `${span(ms).split(" ")[0]} ago`),
};

/** Makes a time that [tick] keeps current. @param {"until" | "since" | "ago"} reading @param {string | number} when */
export function clock(reading, when) {
	const date = new Date(when);
	const time = h("time", { datetime: date.toISOString(), title: date.toLocaleString(), "data-reading": reading });
	show(time);
	return time;
}

/** @param {HTMLTimeElement} time */
function show(time) {
	const text = readings[time.dataset.reading ?? "ago"](Date.now() - Date.parse(time.dateTime));
	if (time.textContent !== text) time.textContent = text;
}

export function tick() {
	document.querySelectorAll("time").forEach(show);
}
