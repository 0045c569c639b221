/** @import {SessionInfo, Transcript, View} from "./types.js" */
import { call } from "./api.js";
import { address, empty, fill, h, heading, pill, table } from "./dom.js";
import { clock, compact, count, tokens } from "./format.js";
import { live } from "./live.js";
import { conversation, folded, prose } from "./transcript.js";

const pageSize = 100;

/** @type {View} */
export async function sessions(root, query, signal) {
	const limit = Number(query.get("limit")) || pageSize;
	/** @param {string} text */
	const more = (text) => h("a", { class: "button more", href: address("sessions", { ...Object.fromEntries(query), limit: String(limit * 4) }) }, text);
	if (query.has("session")) {
		const wanted = new URLSearchParams({ ...Object.fromEntries(query), limit: String(limit) });
		return detail(root, await call(`transcript?${wanted}`, { signal }), more("Show earlier messages"));
	}
	const body = h("div");
	fill(root, heading("Sessions", "Every stored conversation, the latest first."), body);
	live(body, `sessions?limit=${limit}`, signal, (/** @type {SessionInfo[]} */ list) => [
		list.length
			? h("div", { class: "card rows" }, table("Sessions", ["Session", "Answered last by?", "Messages#?", "Tokens#", "Used#"], list.map(row)))
			: empty("sessions", "No conversation yet", "Say something in Chat, or run `pinch agent -m hi`."),
		list.length === limit && more("Show older sessions"),
	]);
}

/** @param {SessionInfo} session */
function name(session) {
	return session.key ?? `Client ${session.id.slice(0, 8)}`;
}

/** @param {SessionInfo} session */
function origin(session) {
	return [`agent ${session.agent}`, `via ${session.channel}`, session.account && `account ${session.account}`].filter(Boolean).join(" · ");
}

/** @param {SessionInfo} session */
function row(session) {
	return [
		h("div", {},
			h("a", { href: address("sessions", { agent: session.agent, session: session.id }) }, name(session)), " ",
			session.ended && pill("plain", "ended"),
			h("p", { class: "muted small" }, origin(session))),
		session.model ?? "–", compact(session.messages), compact(tokens(session.usage)), clock("ago", session.updated),
	];
}

/** @param {HTMLElement} root @param {Transcript} transcript @param {HTMLElement} more */
function detail(root, transcript, more) {
	const { agent, key, account, ended, summary, entries, messages } = transcript;
	const items = conversation(transcript, true);
	fill(root,
		h("a", { class: "back", href: "#/sessions" }, "← Sessions"),
		heading(name(transcript), `${origin(transcript)} · ${count(messages, "message")} · ${count(tokens(transcript.usage), "token")}`,
			key && !account && !ended && h("a", { class: "button", href: address("chat", { agent, session: key }) }, "Continue in Chat")),
		h("div", { class: "log" },
			entries.length < messages && more,
			summary && folded("The summary that models get of older turns", () => prose(summary)),
			...items,
			items.length === 0 && empty("sessions", "Nothing was said yet", "This session has no messages.")));
}
