/** @import {Image, Part, StoredMessage, Transcript, TurnRecord} from "./types.js" */
import { h, pill } from "./dom.js";
import { clock, count, duration, tokens } from "./format.js";
import { ref, timeline } from "./timeline.js";

/** Sets fenced code apart. No other markup is read: links and tags stay text. @param {string} text */
export function prose(text) {
	return text.split(/^```[\w+#-]*\r?$/m).map((piece, i) =>
		i % 2 ? h("pre", { tabindex: 0 }, piece.replace(/^\n|\n$/g, "")) : piece.trim() && h("p", { class: "text", dir: "auto" }, piece.replace(/^\n\n?|\n\n?$/g, "")));
}

/** @param {Image} image @param {string} alt */
export function picture({ mediaType, data }, alt = "An attached image") {
	return data ? h("img", { class: "picture", src: `data:${mediaType};base64,${data}`, alt }) : pill("plain", "image, not loaded");
}

/** Makes a section that is closed, and drawn once it is opened. @param {string} title @param {() => import("./dom.js").Child[]} draw */
export function folded(title, draw) {
	const details = h("details", { class: "folded" }, h("summary", {}, title));
	details.addEventListener("toggle", () => details.append(h("div", {}, ...draw())), { once: true });
	return details;
}

/** @param {Part} part @returns {import("./dom.js").Child[]} */
function drawPart({ text, image, thinking, call, result }) {
	if (image) return [picture(image)];
	if (thinking) return [thinking.text && folded("Reasoning", () => prose(thinking.text ?? ""))];
	if (call) {
		return [folded(`Tool: ${call.name}`, () => [h("pre", { tabindex: 0 }, JSON.stringify(call.args ?? {}, null, 2)), ...drawPart({ result })])];
	}
	if (result) return [folded(result.isError ? "The tool's error" : "The tool's result", () => (result.parts ?? []).flatMap(drawPart))];
	return prose(text ?? "");
}

/** @param {"user" | "assistant"} role @param {Part[]} parts */
export function message(role, parts) {
	const side = parts.every((part) => part.result) ? "assistant" : role;
	return h("div", { class: `message ${side}` }, h("span", { class: "unseen" }, side === "user" ? "You: " : "Model: "), ...parts.flatMap(drawPart));
}

/** Sums a turn up, and opens to its timeline. @param {Omit<TurnRecord, "seq">} turn @param {boolean} open */
export function receipt(turn, open) {
	const facts = [turn.answered && turn.model, duration(turn.durationMs), tokens(turn.usage) && count(tokens(turn.usage), "token")];
	return h("details", { class: "receipt", open },
		h("summary", {},
			turn.answered ? new Set(turn.attempts.map(ref)).size > 1 && pill("warn", "failed over") : pill("bad", "nobody answered"),
			h("span", {}, `${facts.filter(Boolean).join(" · ")} · `, clock("ago", turn.at))),
		timeline(turn.attempts));
}

/** Marks a fork, and names the authors of an answer that one model began and another finished. @param {StoredMessage} entry */
function stored({ seq, follows, role, parts, model, begunBy }) {
	const node = message(role, parts);
	if (follows) node.prepend(h("p", { class: "fork muted small" }, `A fork, in place of ${count(seq - follows - 1, "message")} above`));
	if (begunBy?.length) node.append(h("p", { class: "authors muted small" }, `Begun by ${begunBy.join(" and ")}, finished by ${model}`));
	return node;
}

/** Draws the messages, with each turn's receipt after its last. @param {Transcript} transcript @param {boolean} open */
export function conversation({ entries, turns }, open) {
	return [
		...entries.map((entry) => ({ seq: entry.seq, node: stored(entry) })),
		...turns.toSorted((a, b) => Date.parse(a.at) - Date.parse(b.at)).map((turn) => ({ seq: turn.seq, node: receipt(turn, open) })),
	].toSorted((a, b) => a.seq - b.seq).map(({ node }) => node);
}
