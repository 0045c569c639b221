/** @import {Attempt, Context} from "./types.js" */
import { fix, h, pill, sentence } from "./dom.js";
import { count, duration, words } from "./format.js";

/** @type {Record<string, string>} */
const routes = {
	new: "Started a new conversation",
	resumed: "Resumed its own session",
	"caught-up": "Resumed its session, and was told the turns it had missed",
	revised: "Cut its session back to where the history had changed, and was told the rest",
	reseeded: "Started a session, seeded with the history",
	replayed: "Was sent the history",
	prelude: "Was sent the history from the failed CLI's transcript",
	withheld: "Was not given the history",
};

/** @type {Record<string, string>} */
const causes = {
	"transcript-missing": "the CLI's transcript was gone",
	"session-expired": "the CLI had lost its session",
	"context-overflow": "the session outgrew the model",
	"history-edited": "the client changed the history",
	"history-refused": "the CLI did not take the history",
	"orphaned-tool-use": "a tool call was left open",
	compacted: "the conversation was compacted",
	"auth-profile": "the auth profile changed",
	"auth-epoch": "the login changed",
	"message-policy": "the tool policy changed",
	cwd: "the workspace changed",
	mcp: "the MCP servers changed",
	"system-prompt": "the system prompt changed",
};

/** Says how the conversation reached a model. @param {Context} context */
function travel({ how, reason, summary, truncated, withheld }) {
	return [
		how && (routes[how] ?? how) + (reason ? `, since ${causes[reason] ?? reason}` : ""),
		summary && "older turns went as a summary",
		truncated && "some history did not fit",
		withheld && how !== "withheld" && "some history was withheld",
	].filter(Boolean).join("; ");
}

/** @param {Attempt} attempt */
export function ref(attempt) {
	return `${attempt.provider}/${attempt.model}`;
}

/** Says how an attempt that gave no answer ended. @param {Attempt} attempt */
export function ending({ result, reason }) {
	return reason === "refused" ? "refused the request" : `${result}: ${words(reason)}`;
}

/** Draws a turn's attempts on one time axis. @param {Attempt[]} attempts */
export function timeline(attempts) {
	const total = Math.max(1, ...attempts.map((attempt) => attempt.startMs + attempt.durationMs));
	return h("ol", { class: "timeline", "aria-label": "Attempts" }, ...attempts.map((attempt) => {
		const tone = /** @type {const} */ ({ success: "good", failed: "bad", skipped: "plain" })[attempt.result];
		const bar = h("span");
		bar.style.left = `min(${(100 * attempt.startMs) / total}%, 100% - 6px)`;
		bar.style.width = `${(100 * attempt.durationMs) / total}%`;
		const outcome = attempt.result === "success" ? "answered" : ending(attempt);
		return h("li", { class: tone },
			h("div", { class: "who" }, h("strong", {}, ref(attempt)), attempt.profile && h("span", { class: "muted" }, attempt.profile), pill(tone, outcome)),
			h("div", { class: "track", "aria-hidden": "true" }, bar),
			h("span", { class: "took muted" }, duration(attempt.durationMs)),
			h("div", { class: "detail muted" },
				attempt.context && h("p", {}, travel(attempt.context)),
				attempt.wrote ? h("p", {}, `Wrote ${count(attempt.wrote, "character")} of the answer`) : undefined,
				attempt.error && h("p", {}, ...sentence(attempt.error)),
				attempt.result === "failed" && fix(attempt.hint)));
	}));
}
