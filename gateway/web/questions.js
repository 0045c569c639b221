/** @import {Question} from "./types.js" */
import { call } from "./api.js";
import { fill, h, pill, problem } from "./dom.js";
import { clock } from "./format.js";

/** How long the buttons rest after the list has changed. A double-click takes less. */
const restMs = 700;

/**
 * The questions that wait for an answer, in any view. When one comes or goes, another
 * may land under the pointer, so the list ignores a press that was meant for the last.
 */
export class QuestionList {
	element = h("div", { class: "stack questions" });
	/** @type {Map<string, HTMLElement>} */
	#cards = new Map();
	/** When the rest ends, on the clock of an event's timeStamp. */
	#readyAt = 0;
	/** @type {ReturnType<typeof setTimeout> | undefined} */
	#restTimer;
	/** Whether the button or key that is down was pressed too early, or is repeating. */
	#strayPress = false;

	constructor() {
		this.element.addEventListener("pointerdown", (event) => {
			this.#strayPress = event.timeStamp < this.#readyAt;
		});
		this.element.addEventListener("keydown", (event) => {
			this.#strayPress = event.repeat || event.timeStamp < this.#readyAt;
		});
		this.element.addEventListener("click", (event) => this.#dropStrayClick(event), { capture: true });
	}

	/** Shows just these questions, and keeps the cards that it has of them. @param {Question[]} questions */
	show(questions) {
		for (const id of this.#cards.keys()) {
			if (!questions.some((question) => question.id === id)) this.remove(id);
		}
		for (const question of questions) this.add(question);
	}

	/** @param {Question} question */
	add(question) {
		if (this.#cards.has(question.id)) return;
		this.#cards.set(question.id, this.element.appendChild(card(question)));
		this.#rest();
	}

	/** @param {string} id */
	remove(id) {
		this.#cards.get(id)?.remove();
		if (this.#cards.delete(id)) this.#rest();
	}

	/** @param {MouseEvent} event */
	#dropStrayClick(event) {
		if (!(event.target instanceof HTMLButtonElement)) return;
		// The detail counts the clicks of a double-click, however slow the system lets one be.
		const stray = this.#strayPress || event.detail > 1 || event.timeStamp < this.#readyAt;
		this.#strayPress = false;
		if (!stray) return;
		event.stopPropagation();
		// Someone who keeps clicking has not stopped to read.
		this.#rest();
	}

	#rest() {
		this.#readyAt = performance.now() + restMs;
		this.#markResting(true);
		clearTimeout(this.#restTimer);
		this.#restTimer = setTimeout(() => this.#markResting(false), restMs);
	}

	/** The buttons are not disabled outright, which would lose the focus and hide stray clicks. @param {boolean} resting */
	#markResting(resting) {
		for (const button of this.element.querySelectorAll("button")) button.ariaDisabled = String(resting);
	}
}

/** Shows the characters that could hide or reorder part of a command. @param {string} text */
function exposed(text) {
	return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** @param {Question} question */
function card({ id, tool, action, model, agent, sessionKey, expires }) {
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
