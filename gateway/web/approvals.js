/** @import {Question, View} from "./types.js" */
import { call, pause, stream } from "./api.js";
import { empty, fill, heading } from "./dom.js";
import { QuestionList } from "./questions.js";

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
	/** @param {{pending: Question[]}} list */
	const share = (list) => {
		update(list);
		// oxlint-disable-next-line require-post-message-target-origin -- a channel has one origin
		tabs.postMessage(list);
	};
	const watch = async () => {
		for (;;) {
			// The page's banner or its sign-in form tells of a failure.
			await stream("approvals/watch", {}, share).catch(() => {});
			share({ pending: [] });
			await pause(2000);
		}
	};
	if (!navigator.locks) return watch();
	call("approvals").then(update, () => {});
	return navigator.locks.request("approvals", watch);
}

/** @type {View} */
export function approvals(root, _query, signal) {
	const list = new QuestionList();
	const nothing = empty("approvals", "Nothing is waiting", "While this page is open, a tool that needs your yes asks here.");
	fill(root, heading("Approvals", "Tools that wait for your yes. Silence is a no."), list.element, nothing);
	onQuestions((questions) => {
		list.show(questions);
		nothing.hidden = questions.length > 0;
	}, signal);
}
