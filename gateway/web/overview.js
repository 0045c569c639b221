/** @import {Catalog, LiveProcess, ModelInfo, Status, View} from "./types.js" */
import { call } from "./api.js";
import { address, choice, empty, fill, fix, h, heading, note, pill, sentence, stats, table } from "./dom.js";
import { clock, compact, words } from "./format.js";
import { live } from "./live.js";

/** @type {View} */
export async function overview(root, query, signal) {
	/** @type {Catalog} */
	const { agents } = await call("models", { signal });
	const agent = query.get("agent") ?? agents[0];
	const body = h("div");
	fill(root,
		heading("Overview", "Who answers next, and what is running.",
			agents.length > 1 && choice("Agent", agents.map((id) => [id, id]), agent, (id) => location.assign(address("overview", { agent: id })))),
		body);
	live(body, `status?${new URLSearchParams({ agent })}`, signal, draw);
}

/** @param {Status} status */
function draw({ chain, tree, ...status }) {
	const ready = chain.filter((model) => !model.problem && !model.coolsUntil);
	return [
		status.draining && note("warn", "The gateway is stopping", h("p", {}, "Running turns may finish. New ones are refused.")),
		status.configError && note("warn", "The config was not reloaded", h("p", {}, status.configError)),
		stats([
			["Models ready", `${ready.length} of ${chain.length}`],
			["Turns running", String(status.requests)],
			["Memory", megabytes(tree.memoryBytes)],
			["Up for", clock("since", Date.now() - status.uptimeSeconds * 1000)],
		]),
		h("h2", {}, "Chain"),
		chain.length
			? h("ol", { class: "card chain" }, ...chain.map((model, i) => link(model, i, model === ready[0])))
			: empty("overview", "No model yet", "Install and log in to an AI CLI, then run `pinch init`."),
		h("h2", {}, "Processes"),
		h("div", { class: "card processes" }, table("Processes", ["Process", "State", "Session", "Memory#", "For#?", "PID#?"], tree.processes.map(processRow))),
		h("p", { class: "muted small" }, `${megabytes(tree.memoryBytes)} in all. Waiting CLIs take ${megabytes(tree.waitingBytes)} of their ${megabytes(tree.budgetBytes)}.`),
		h("p", { class: "muted small" }, `pinch ${status.version}`),
	];
}

/** @param {ModelInfo} model @param {number} index @param {boolean} next */
function link(model, index, next) {
	const tone = model.coolsUntil ? "warn" : model.problem ? "bad" : "good";
	const facts = [
		model.role === "primary" ? "Primary" : "Fallback", model.kind.toUpperCase(), model.alias,
		model.profile && `profile ${model.profile}`, model.contextTokens && `${compact(model.contextTokens)} context`,
	];
	return h("li", { class: tone },
		h("span", { class: "rank", "aria-hidden": "true" }, String(index + 1)),
		h("div", { class: "about" }, h("strong", {}, model.ref), h("p", { class: "muted small" }, facts.filter(Boolean).join(" · "))),
		model.coolsUntil
			? pill(tone, `${words(model.reason)} · back in `, clock("until", model.coolsUntil))
			: pill(tone, model.problem ? "unavailable" : next ? "answers next" : "ready"),
		(model.problem || model.hint) && h("div", { class: "trouble" }, h("p", {}, ...sentence(model.problem ?? "")), fix(model.hint)));
}

/** @type {Record<string, string>} */
const stateNames = { pinch: "running", parked: "awaits a tool", mcp: "MCP server" };

/** @param {number} bytes */
function megabytes(bytes) {
	return `${Math.round(bytes / 1e6)} MB`;
}

/** @param {LiveProcess} process */
function processRow({ model, server, state, agent = "", sessionId, sessionKey, since, pid, memoryBytes = 0 }) {
	return [
		model ?? server ?? "The gateway",
		pill(state === "idle" ? "good" : "plain", stateNames[state] ?? state),
		sessionId ? h("a", { href: address("sessions", { agent, session: sessionId }) }, sessionKey ?? sessionId.slice(0, 8)) : "–",
		megabytes(memoryBytes),
		since ? clock("since", since) : "–",
		String(pid),
	];
}
