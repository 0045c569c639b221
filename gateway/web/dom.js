// Every element is built here, and a string only ever becomes a text node.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | EventListener>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function listens for the event of that name.
 * @param {Child[]} children
 */
function build(element, attributes, children) {
	for (const [name, value] of Object.entries(attributes)) {
		if (typeof value === "function") element.addEventListener(name, value);
		else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
	}
	fill(element, ...children);
	return element;
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
	element.replaceChildren(...children.flatMap((child) => child || []));
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag @param {Attributes} attributes @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
	return build(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
	return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const outlines = {
	overview: "M3 12h4l3-8 4 16 3-8h4",
	chat: "M5 4h14a2 2 0 0 1 2 2v9a2 2 0 0 1-2 2h-8l-5 4v-4H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2z",
	sessions: "M4 6h9M8 12h12M11 18h6",
	usage: "M5 20v-7M12 20V4M19 20V9",
	approvals: "M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6zM9 12l2 2 4-4",
	image: "M5 4h14a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2zM3 16l5-5 5 5 3-2 5 4M16 9h.01",
	send: "M12 19V5M6 11l6-6 6 6",
	stop: "M7 7h10v10H7z",
	close: "M7 7l10 10M17 7L7 17",
	process: "M5 7l5 5-5 5M13 17h6",
};

/** @param {keyof typeof outlines} name */
export function icon(name) {
	return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: outlines[name] }));
}

/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/** @param {Tone} tone @param {Child[]} children */
export function pill(tone, ...children) {
	return h("span", { class: `pill ${tone}` }, ...children);
}

/** Sets the `commands` in one of pinch's own sentences as code. @param {string} text */
export function sentence(text) {
	return text.split(/`([^`]+)`/).map((piece, i) => (i % 2 ? h("code", {}, piece) : piece));
}

/** @param {string | undefined} hint */
export function fix(hint) {
	return hint && h("p", { class: "fix" }, h("strong", {}, "Fix: "), ...sentence(hint));
}

/** @param {Tone} tone @param {string} title @param {Child[]} children */
export function note(tone, title, ...children) {
	return h("div", { class: `note ${tone}`, role: tone === "bad" && "alert" }, h("strong", {}, title), ...children);
}

/** @param {string} title @param {unknown} error @param {Child[]} children */
export function problem(title, error, ...children) {
	return note("bad", title, h("p", {}, ...sentence(error instanceof Error ? error.message : String(error))), ...children);
}

/** @param {keyof typeof outlines} picture @param {string} title @param {string} text */
export function empty(picture, title, text) {
	return h("div", { class: "empty" }, icon(picture), h("strong", {}, title), h("p", {}, ...sentence(text)));
}

/** @param {string} title @param {string} subtitle @param {Child[]} controls */
export function heading(title, subtitle, ...controls) {
	return h("header", { class: "heading" },
		h("div", {}, h("h1", { tabindex: -1 }, title), h("p", {}, subtitle)),
		h("div", { class: "controls" }, ...controls));
}

/** @param {[label: string, value: Child][]} figures */
export function stats(figures) {
	return h("dl", { class: "stats" }, ...figures.map(([label, value]) => h("div", { class: "card" }, h("dt", {}, label), h("dd", {}, value))));
}

/**
 * @param {string} caption For screen readers.
 * @param {string[]} columns A name may end in "#" for numbers, then in "?" if a phone can do without.
 * @param {Child[][]} rows
 */
export function table(caption, columns, rows) {
	const classes = columns.map((name) => `${name.includes("#") ? "number" : ""} ${name.endsWith("?") ? "wide" : ""}`);
	return h("table", {},
		h("caption", { class: "unseen" }, caption),
		h("thead", {}, h("tr", {}, ...columns.map((name, i) => h("th", { scope: "col", class: classes[i] }, name.replace(/[#?]+$/, ""))))),
		h("tbody", {}, ...rows.map((row) => h("tr", {}, ...row.map((cell, i) => h("td", { class: classes[i] }, cell))))));
}

/** @param {string} label @param {[value: string, text: string][]} options @param {string} chosen @param {(value: string) => void} change */
export function choice(label, options, chosen, change) {
	const select = h("select", { name: label.toLowerCase(), change: () => change(select.value) },
		...options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
	return h("label", { class: "field" }, h("span", {}, label), select);
}

/** @param {string} view @param {Record<string, string>} query */
export function address(view, query) {
	return `#/${view}?${new URLSearchParams(query)}`;
}
