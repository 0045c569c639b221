/** @import {Question, View} from "./types.js" */
import { call, pause, stream } from "./api.js";
import { empty, fill, h, heading, pill, problem } from "./dom.js";
import { clock } from "./format.js";

/** @type {Question[]} */
let pending = [];
const changes = new EventTarget();

/** Calls listen now and after each change. @param {(questions: Question[]) => void} listen @param {AbortSignal} [signal] */
export function onQuestions(listen, signal) {
	listen(pending);
	changes.addEventListener("change", () => listen(pending), { signal });
}

/** @param {{pending: Question[]}} list */
function update(list) {
	pending = list.pending;
	changes.dispatchEvent(new Event("change"));
}

/**
 * Tells the gateway that a person is here. One tab watches for all, since a
 * browser has only six connections to a host. Locks need loopback or HTTPS.
 */
export function watchQuestions() {
	const tabs = new BroadcastChannel("approvals");
	tabs.addEventListener("message", (event) => update(event.data));
	const watch = async () => {
		for (; ; await pause(2000)) {
			/** @param {{pending: Question[]}} list */
			const share = (list) => {
				update(list);
				// oxlint-disable-next-line require-post-message-target-origin -- a channel has one origin
				tabs.postMessage(list);
			};
			// The page's banner or its sign-in form tells of a failure.
			await stream("approvals/watch", {}, share).catch(() => {});
			share({ pending: [] });
		}
	};
	if (!navigator.locks) return watch();
	call("approvals").then(update, () => {});
	return navigator.locks.request("approvals", watch);
}

/** Shows the characters that could hide or reorder part of a command. @param {string} text */
function exposed(text) {
	return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** @param {Question} question */
export function questionCard({ id, tool, action, model, agent, sessionKey, expires }) {
	const outcome = h("div");
	/** @param {boolean} allow */
	const answer = (allow) => async () => {
		buttons.disabled = true;
		await call(`approvals/${encodeURIComponent(id)}`, { body: { allow } }).catch((error) => {
			fill(outcome, problem("The answer was not taken", error));
			buttons.disabled = false;
		});
	};
	const buttons = h("fieldset", { class: "controls" },
		h("button", { class: "deny", click: answer(false) }, "Deny"),
		h("button", { class: "allow primary", click: answer(true) }, "Allow once"));
	return h("section", { class: "card question", "aria-label": "Approval" },
		h("header", {}, h("strong", {}, `Allow ${exposed(tool)}?`), pill("warn", "denied in ", clock("until", expires))),
		h("pre", {}, exposed(action)),
		outcome,
		h("footer", {}, h("p", { class: "muted small" }, [model, `agent ${agent}`, sessionKey && `session ${sessionKey}`].filter(Boolean).join(" · ")), buttons));
}

/** @type {View} */
export function approvals(root, _query, signal) {
	const list = h("div", { class: "stack" });
	const nothing = empty("approvals", "Nothing is waiting", "While this page is open, a tool that needs your yes asks here.");
	/** @type {Map<string, HTMLElement>} */
	const cards = new Map();
	fill(root, heading("Approvals", "Tools that wait for your yes. Silence is a no."), list, nothing);
	onQuestions((questions) => {
		for (const [id, card] of cards) {
			if (questions.some((question) => question.id === id)) continue;
			card.remove();
			cards.delete(id);
			// The next card moves under the pointer, and must not take a click meant for this one.
			list.inert = true;
			setTimeout(() => list.removeAttribute("inert"), 600);
		}
		for (const question of questions) {
			if (!cards.has(question.id)) cards.set(question.id, list.appendChild(questionCard(question)));
		}
		nothing.hidden = questions.length > 0;
	}, signal);
}
