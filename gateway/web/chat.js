/** @import {Catalog, Line, Transcript, View} from "./types.js" */
import { call, connection, Refusal, stream } from "./api.js";
import { Composer } from "./composer.js";
import { address, choice, empty, fill, h, heading, problem } from "./dom.js";
import { Reply } from "./reply.js";
import { conversation, message } from "./transcript.js";

/** A conversation. It outlives its view, so a turn and a draft go on while the person looks elsewhere. */
class Room {
	model = "";
	/** @type {AbortController | undefined} */
	#turn;
	/** The last reply, if it failed while the room was out of sight. @type {HTMLElement | undefined} */
	#unseen;
	#log = h("div", { class: "log", role: "log", "aria-label": "Conversation" });
	/** Its reversed column keeps it at the end, unless the person has scrolled up. */
	scroller = h("div", { class: "scroller" }, this.#log);
	composer = new Composer((draft) => this.#send(draft), () => this.#turn?.abort());

	/** @param {string} agent @param {string} session */
	constructor(agent, session) {
		this.agent = agent;
		this.session = session;
	}

	/** Shows what is stored, which other clients may have added to. @param {AbortSignal} signal */
	async load(signal) {
		if (this.#turn) return;
		const where = { agent: this.agent, session: this.session };
		/** @type {Transcript | undefined} */
		const stored = await call(`transcript?${new URLSearchParams(where)}`, { signal }).catch((error) => {
			if (!(error instanceof Refusal && error.status === 404)) throw error;
		});
		const items = stored ? conversation(stored, false) : [];
		fill(this.#log,
			stored && stored.entries.length < stored.messages && h("a", { class: "button more", href: address("sessions", where) }, "See earlier messages"),
			...items, this.#unseen);
		this.#unseen = undefined;
		if (!this.#log.hasChildNodes()) fill(this.#log, empty("chat", "Say something", "If a model fails, the next in the chain takes over with the whole conversation. `/status`, `/new` and `/compact` work here too."));
	}

	/** @param {import("./composer.js").Draft} draft */
	async #send(draft) {
		const reply = new Reply();
		const turn = new AbortController();
		this.#turn = turn;
		this.composer.setBusy(true);
		this.#log.querySelector(".empty")?.remove();
		this.#log.append(message("user", [...draft.images.map((image) => ({ image })), { text: draft.text }]), reply.element);
		this.scroller.scrollTop = 0;
		// Leaving the page would end the turn.
		addEventListener("beforeunload", (event) => event.preventDefault(), turn);
		connection.addEventListener("leaving", () => turn.abort(), turn);
		const body = {
			agent: this.agent, sessionKey: this.session, model: this.model, message: draft.text, channel: "web", canAsk: true,
			// The gateway reads the type from the bytes, which a file's name can belie.
			images: draft.images.map(({ data }) => ({ data })),
		};
		const lost = "The connection ended before the turn did. Sessions shows whether it was answered.";
		const failure = await stream("turn", { body, signal: turn.signal }, (/** @type {Line} */ line) => reply.take(line)).catch((error) => error);
		const stopped = turn.signal.aborted;
		reply.close(stopped ? h("p", { class: "note plain" }, "Stopped.") : problem("No answer", !failure || failure instanceof TypeError ? lost : failure));
		turn.abort();
		this.#turn = undefined;
		this.composer.setBusy(false);
		if (reply.result || stopped) return;
		this.composer.restore(draft);
		if (!reply.element.isConnected) this.#unseen = reply.element;
	}
}

/** @type {Map<string, Room>} */
const rooms = new Map();
/** @type {Room | undefined} */
let latest;

/** @type {View} */
export async function chat(root, query, signal) {
	const wanted = query.get("agent") ?? latest?.agent ?? "";
	/** @type {Catalog} */
	const { agents, models } = await call(`models?${new URLSearchParams({ agent: wanted })}`, { signal });
	const agent = wanted || agents[0];
	const session = query.get("session") || latest?.session || "main";
	const name = JSON.stringify([agent, session]);
	const room = rooms.get(name) ?? new Room(agent, session);
	rooms.set(name, room);
	await room.load(signal);
	latest = room;

	const key = h("input", { name: "session", value: session, size: 10, change: () => location.assign(address("chat", { agent, session: key.value.trim() })) });
	/** @type {[string, string][]} */
	const choices = models.map(({ ref }) => [ref, ref]);
	fill(root,
		heading("Chat", "The same sessions as in the terminal.",
			agents.length > 1 && choice("Agent", agents.map((id) => [id, id]), agent, (id) => location.assign(address("chat", { agent: id, session }))),
			h("label", { class: "field" }, h("span", {}, "Session"), key),
			choice("Model", [["", "The chain"], ...choices], room.model, (model) => Object.assign(room, { model }))),
		room.scroller, room.composer.element);
	root.addEventListener("dragover", (event) => event.preventDefault());
	root.addEventListener("drop", (event) => {
		if (!event.dataTransfer?.files.length) return;
		event.preventDefault();
		room.composer.attach(event.dataTransfer.files);
	});
	room.composer.focus();
}
