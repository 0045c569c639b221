// The page's key goes in a header and lives in localStorage, which belongs to one
// port. A cookie would also be sent to every other server on this host.
const keyName = "pinch.key";

/** Tells of "offline" and "online", of a "refused" key, and that the tab is "leaving" after Sign out. */
export const connection = new EventTarget();

// All tabs share the key, and most make no request by which to learn of its end.
const refusedKeys = new BroadcastChannel("refused keys");
refusedKeys.addEventListener("message", (event) => noteRefused(event.data));
addEventListener("storage", (event) => {
	if (event.storageArea === localStorage && !hasKey()) leave();
});

/** A key that has been replaced meanwhile is no reason to ask again. @param {string | null} key */
function noteRefused(key) {
	if (key === localStorage.getItem(keyName)) connection.dispatchEvent(new Event("refused"));
}

/** Reloads, so that nothing of the conversations stays in the tab. */
function leave() {
	connection.dispatchEvent(new Event("leaving"));
	location.reload();
}

export class Refusal extends Error {
	/** @param {number} status @param {string} message */
	constructor(status, message) {
		super(message);
		this.status = status;
	}
}

/** @typedef {{body?: unknown, signal?: AbortSignal, token?: string}} Options A body makes it a POST. */

/** @param {string} path @param {Options} options */
async function request(path, { body, signal, token }) {
	const key = token ?? localStorage.getItem(keyName);
	const headers = new Headers({ "Content-Type": "application/json" });
	// A header's characters are bytes.
	if (key) headers.set("Authorization", `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`);
	const response = await fetch(`pinch/v1/${path}`, {
		method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal, cache: "no-store",
	}).catch((error) => {
		if (signal?.aborted) throw error;
		connection.dispatchEvent(new Event("offline"));
		throw new Error("The gateway does not answer. Start it with `pinch gateway run`.");
	});
	connection.dispatchEvent(new Event("online"));
	if (response.ok) return response;
	if (response.status === 401 && token === undefined) {
		noteRefused(key);
		// oxlint-disable-next-line require-post-message-target-origin -- a channel has one origin
		refusedKeys.postMessage(key);
	}
	const refusal = await response.json().catch(() => null);
	throw new Refusal(response.status, refusal?.error?.message ?? `The gateway answered with status ${response.status}.`);
}

/** @template T @param {string} path @param {Options} options @returns {Promise<T>} */
export async function call(path, options = {}) {
	return (await request(path, options)).json();
}

/** Calls take with each line of a response of JSON lines. @template T @param {string} path @param {Options} options @param {(line: T) => void} take */
export async function stream(path, options, take) {
	const reader = (await request(path, options)).body?.pipeThrough(new TextDecoderStream()).getReader();
	let partial = "";
	for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
		const lines = chunk.value.split("\n");
		lines[0] = partial + lines[0];
		partial = lines.pop() ?? "";
		for (const line of lines) take(JSON.parse(line));
	}
}

/** Trades a link's code, or the token, for a key. The token is never kept. @param {{code?: string, token?: string}} proof */
export async function signIn({ code, token }) {
	/** @type {{key: string}} */
	const { key } = await call("signin", { body: { code }, token: token ?? localStorage.getItem(keyName) ?? "" });
	localStorage.setItem(keyName, key);
}

export function hasKey() {
	return localStorage.getItem(keyName) !== null;
}

/** Signs every tab out, and ends their streams and turns. */
export async function signOut() {
	// The key is forgotten even if the gateway cannot be told.
	await call("signout", { body: {} }).catch(() => {});
	localStorage.removeItem(keyName);
	leave();
}

/** @param {number} ms */
export function pause(ms) {
	return new Promise((resolve) => setTimeout(resolve, ms));
}
