import { call, pause } from "./api.js";
import { fill, problem } from "./dom.js";

/**
 * Keeps an element showing what a path returns, until the signal ends. It is
 * redrawn only after a change, so that focus and selected text stay.
 * @template T
 * @param {HTMLElement} element @param {string} path @param {AbortSignal} signal
 * @param {(data: T) => import("./dom.js").Child[]} draw
 */
export async function live(element, path, signal, draw) {
	let shown = "";
	element.classList.add("stack");
	const refresh = async () => {
		try {
			/** @type {T} */
			const data = await call(path, { signal });
			// Uptime differs every time, and its clock runs by itself.
			const text = JSON.stringify(data, (name, value) => (name === "uptimeSeconds" ? undefined : value));
			if (text !== shown) redraw(element, draw(data));
			shown = text;
		} catch (error) {
			if (!signal.aborted && shown !== String(error)) fill(element, problem("This could not be loaded", error));
			shown = String(error);
		}
	};
	while (!signal.aborted) {
		if (!document.hidden || !shown) await refresh();
		await pause(2000);
	}
}

/** @param {HTMLElement} element @param {import("./dom.js").Child[]} children */
function redraw(element, children) {
	const focused = element.querySelector("a:focus")?.getAttribute("href");
	fill(element, ...children);
	[...element.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
}
