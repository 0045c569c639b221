import { call, signIn } from "./api.js";
import { fill, h, problem, sentence } from "./dom.js";

const badLink = "That link did not work";

/** Takes a link's code out of the address bar and signs in with it. Without a code it returns nothing. */
export function useLink() {
	const code = location.hash.startsWith("#code=") && location.hash.slice("#code=".length);
	if (!code) return undefined;
	history.replaceState(null, "", "#/overview");
	return signIn({ code });
}

export function isAskingForToken() {
	return document.querySelector("dialog.signin") !== null;
}

/**
 * Covers the page until the person has signed in, here or in another tab. What
 * is under it, such as a half-written message, stays.
 * @param {unknown} [failure] Why a link did not work.
 */
export async function askForToken(failure) {
	const outcome = h("div", {}, Boolean(failure) && problem(badLink, failure));
	const token = h("input", { id: "token", type: "password", placeholder: "Token", autocomplete: "off", required: true, autofocus: true });
	const dialog = h("dialog", { class: "signin", "aria-labelledby": "signin-title" });
	/** @type {PromiseWithResolvers<unknown>} */
	const { promise: signedIn, resolve: finish } = Promise.withResolvers();
	/** @param {Event} event */
	const submit = (event) => {
		event.preventDefault();
		signIn({ token: token.value.trim() }).then(finish, (error) => {
			fill(outcome, problem("You are not signed in", error));
			token.select();
		});
	};
	fill(dialog, h("form", { class: "card stack", submit },
		h("img", { src: "web/icon.svg", alt: "" }),
		h("h1", { id: "signin-title" }, "Sign in to pinch"),
		h("p", {}, ...sentence("Run `pinch dashboard` in a terminal, or paste what `pinch gateway token` prints.")),
		outcome,
		h("label", { for: "token", class: "unseen" }, "Token"),
		token,
		h("button", { class: "primary" }, "Sign in")));
	document.body.append(dialog);
	const watching = new AbortController();
	addEventListener("storage", () => call("approvals").then(finish, () => {}), watching);
	// A link that is pasted into this tab changes only the fragment.
	addEventListener("hashchange", () => useLink()?.then(finish, (error) => fill(outcome, problem(badLink, error))), watching);
	// Escape closes a dialog, but there is nothing to go back to.
	dialog.addEventListener("close", () => dialog.showModal(), watching);
	dialog.showModal();
	await signedIn;
	watching.abort();
	dialog.remove();
}
