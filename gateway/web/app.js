/** @import {View} from "./types.js" */
import { call, connection, hasKey, Refusal, signOut } from "./api.js";
import { approvals, onQuestions, watchQuestions } from "./approvals.js";
import { chat } from "./chat.js";
import { fill, h, icon, problem, sentence } from "./dom.js";
import { tick } from "./format.js";
import { overview } from "./overview.js";
import { sessions } from "./sessions.js";
import { askForToken, isAskingForToken, useLink } from "./signin.js";
import { usage } from "./usage.js";

/** @type {{name: Parameters<typeof icon>[0], title: string, view: View}[]} */
const pages = [
	{ name: "overview", title: "Overview", view: overview },
	{ name: "chat", title: "Chat", view: chat },
	{ name: "sessions", title: "Sessions", view: sessions },
	{ name: "usage", title: "Usage", view: usage },
	{ name: "approvals", title: "Approvals", view: approvals },
];

const main = h("main");
const badge = h("span", { class: "badge", role: "status" });
const links = pages.map(({ name, title }) => h("a", { href: `#/${name}` }, icon(name), title, name === "approvals" && badge));
const offline = h("p", { class: "offline", role: "alert", hidden: true }, ...sentence("The gateway does not answer. Start it with `pinch gateway run`."));
const leave = h("button", { class: "quiet", click: signOut }, "Sign out");
let visit = new AbortController();
let title = "pinch";

function setTitle() {
	document.title = `${badge.textContent ? `(${badge.textContent}) ` : ""}${title}`;
}

async function route() {
	const [name, query] = location.hash.slice(2).split("?");
	const index = Math.max(0, pages.findIndex((page) => page.name === name));
	links.forEach((link, i) => {
		link.ariaCurrent = i === index ? "page" : null;
	});
	title = `${pages[index].title} · pinch`;
	setTitle();
	visit.abort();
	visit = new AbortController();
	const root = h("div", { class: `view ${pages[index].name}` });
	fill(main, root);
	main.scrollTop = 0;
	try {
		await pages[index].view(root, new URLSearchParams(query), visit.signal);
		// A view that is driven by a field has put the focus there.
		if (!root.contains(document.activeElement)) root.querySelector("h1")?.focus({ preventScroll: true });
	} catch (error) {
		fill(root, problem("This could not be loaded", error, h("button", { click: route }, "Try again")));
	}
}

async function start() {
	const failure = await useLink()?.catch((error) => error);
	const signedOut = await call("approvals").then(() => false, (error) => error instanceof Refusal && error.status === 401);
	if (signedOut) await askForToken(failure);
	fill(document.body,
		h("button", { class: "skip", click: () => main.querySelector("h1")?.focus() }, "Skip to the content"),
		h("aside", {},
			h("div", { class: "brand" }, h("img", { src: "web/icon.svg", alt: "" }), "pinch"),
			h("nav", { "aria-label": "Views" }, ...links),
			hasKey() && leave),
		h("div", { class: "content" }, offline, main));
	connection.addEventListener("refused", () => {
		if (!isAskingForToken()) askForToken().then(route);
	});
	for (const state of ["online", "offline"]) connection.addEventListener(state, () => offline.toggleAttribute("hidden", state === "online"));
	onQuestions((questions) => {
		fill(badge, questions.length > 0 && String(questions.length));
		setTitle();
	});
	addEventListener("hashchange", () => {
		// While the sign-in form is up, it is the form that uses a pasted link.
		if (!isAskingForToken()) Promise.resolve(useLink()).then(route, route);
	});
	setInterval(tick, 1000);
	watchQuestions();
	await route();
}

start().catch((error) => fill(document.body, problem("The page could not start", error)));
