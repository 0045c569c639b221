/** @import {Attempt, Line, Result, TurnEvent} from "./types.js" */
import { fill, fix, h, note, problem, sentence } from "./dom.js";
import { words } from "./format.js";
import { QuestionList } from "./questions.js";
import { ending, ref } from "./timeline.js";
import { folded, prose, receipt } from "./transcript.js";

/** A model that is cooling down is skipped in every turn, so that takes only a line. @param {Attempt} attempt @param {number} times */
function setback(attempt, times) {
	const why = [h("p", {}, ...sentence(attempt.error ?? "")), fix(attempt.hint)];
	return attempt.result === "skipped"
		? folded(`${ref(attempt)} was skipped: ${words(attempt.reason)}`, () => why)
		: note("warn", `${ref(attempt)} ${times > 1 ? `failed ${times} times: ${words(attempt.reason)}` : ending(attempt)}`, ...why);
}

/** One turn's answer, as it arrives. */
export class Reply {
	/** The answer, once there is one. @type {Result | undefined} */
	result;
	/** Whether the gateway said how the turn ended. */
	ended = false;
	#notes = h("div", { class: "stack" });
	#thoughts = h("p", { class: "text" });
	#reasoning = h("details", { class: "folded", hidden: true }, h("summary", {}, "Reasoning"), h("div", {}, this.#thoughts));
	#text = h("p", { class: "text", dir: "auto" });
	#body = h("div", { class: "message assistant" }, this.#reasoning, this.#text);
	#activity = h("p", { class: "activity muted small" }, "Waiting");
	#questions = new QuestionList();
	/** @type {Map<string, {node: HTMLElement, times: number}>} */
	#setbacks = new Map();
	#noticed = new Set();
	element = h("div", { class: "reply", "aria-busy": "true" }, this.#notes, this.#body, this.#activity, this.#questions.element);

	/** @param {Line} line */
	take({ event, question, settled, result, error }) {
		if (event) this.#progress(event);
		if (question) this.#questions.add(question);
		if (settled) this.#questions.remove(settled);
		if (result) this.#answer(result);
		// Each failed attempt of a chain has been shown with its fix.
		if (error) this.element.append(problem(result ? "Something went wrong" : "No answer", error.kind === "chain" ? "No model could answer." : error.message));
		this.ended ||= Boolean(result || error);
	}

	/** @param {TurnEvent} event */
	#progress({ kind, text = "", model, attempt }) {
		switch (kind) {
			case "attempt":
				return fill(this.#activity, `Asking ${model}`);
			case "tool":
				return fill(this.#activity, `Running ${text}`);
			case "text":
				fill(this.#activity, "Writing");
				return this.#text.append(text);
			case "thinking":
				this.#reasoning.hidden = false;
				fill(this.#activity, "Thinking");
				return this.#thoughts.append(text);
			case "reset":
				this.#reasoning.hidden = true;
				fill(this.#thoughts);
				return fill(this.#text);
			case "notice":
				return this.#notice(text);
			case "failed":
				return attempt && this.#failed(attempt);
		}
	}

	/** Shows a failure that repeats once, with a count. @param {Attempt} attempt */
	#failed(attempt) {
		const same = [ref(attempt), attempt.result, attempt.error].join("\n");
		const earlier = this.#setbacks.get(same);
		const times = (earlier?.times ?? 0) + 1;
		earlier?.node.remove();
		this.#setbacks.set(same, { node: this.#notes.appendChild(setback(attempt, times)), times });
	}

	/** @param {string} text */
	#notice(text) {
		if (!this.#noticed.has(text)) this.#notes.append(h("p", { class: "muted small" }, ...sentence(text)));
		this.#noticed.add(text);
	}

	/** @param {Result} result */
	#answer(result) {
		this.result = result;
		for (const text of result.notices ?? []) this.#notice(text);
		fill(this.#body, this.#reasoning, ...(result.text ? prose(result.text) : [h("p", { class: "muted" }, "The model ended its turn without a reply.")]));
		if (result.attempts.length) {
			this.element.append(receipt({ ...result, at: new Date().toISOString(), answered: true, model: `${result.provider}/${result.model}` }, false));
		}
	}

	/** @param {HTMLElement} [outcome] What to show if the gateway did not say. */
	close(outcome) {
		this.#activity.remove();
		this.#questions.show([]);
		if (outcome && !this.ended) this.element.append(outcome);
		this.element.ariaBusy = "false";
	}
}
