/** @import {Image} from "./types.js" */
import { fill, h, icon, problem } from "./dom.js";
import { picture } from "./transcript.js";

const imageTypes = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const maxImages = 20;
/** In base64, this much still fits the gateway's limit on a request. */
const maxBytes = 20 << 20;

/** @typedef {{text: string, images: (Image & {name: string, size: number})[]}} Draft */

/** @param {File} file @returns {Promise<string>} */
function base64(file) {
	return new Promise((resolve, reject) => {
		const reader = new FileReader();
		reader.addEventListener("load", () => resolve(String(reader.result).split(",")[1]));
		reader.addEventListener("error", () => reject(reader.error));
		reader.readAsDataURL(file);
	});
}

/** The box in which a message is written. */
export class Composer {
	/** @type {Draft["images"]} */
	#images = [];
	#reading = Promise.resolve();
	#text = h("textarea", { rows: 1, placeholder: "Write a message", "aria-label": "Message" });
	#previews = h("div", { class: "previews" });
	#trouble = h("div");
	#send = h("button", { class: "round primary send", "aria-label": "Send" }, icon("send"));
	#stop = h("button", { class: "round stop", type: "button", "aria-label": "Stop", title: "Stop (Esc)", hidden: true }, icon("stop"));

	/** @param {(draft: Draft) => void} send @param {() => void} stop */
	constructor(send, stop) {
		const files = h("input", { type: "file", accept: imageTypes.join(), multiple: true, hidden: true });
		this.element = h("form", { class: "composer" }, this.#trouble, this.#previews, h("div", { class: "entry" },
			h("button", { class: "round quiet", type: "button", "aria-label": "Attach images", title: "Attach images", click: () => files.click() }, icon("image")),
			files, this.#text, this.#send, this.#stop));
		this.element.addEventListener("submit", async (event) => {
			event.preventDefault();
			await this.#reading;
			const draft = { text: this.#text.value, images: this.#images };
			if (this.#send.hidden || (!draft.text.trim() && !draft.images.length)) return;
			this.#set({ text: "", images: [] });
			send(draft);
		});
		this.#stop.addEventListener("click", stop);
		this.element.addEventListener("keydown", (event) => {
			if (event.isComposing) return;
			if (event.key === "Escape") stop();
			if (event.key !== "Enter" || event.shiftKey || event.target !== this.#text) return;
			event.preventDefault();
			this.element.requestSubmit();
		});
		files.addEventListener("change", () => {
			this.attach(files.files);
			files.value = "";
		});
		this.#text.addEventListener("paste", (event) => this.attach(event.clipboardData?.files));
	}

	focus() {
		this.#text.focus({ preventScroll: true });
	}

	/** @param {boolean} busy */
	setBusy(busy) {
		if (this.element.contains(document.activeElement)) this.focus();
		this.#send.hidden = busy;
		this.#stop.hidden = !busy;
	}

	/** Puts back a message that got no answer, before anything written since. @param {Draft} draft */
	restore({ text, images }) {
		this.#set({ text: [text, this.#text.value].filter((piece) => piece.trim()).join("\n"), images: [...images, ...this.#images] });
	}

	/** @param {FileList | null | undefined} files */
	attach(files) {
		fill(this.#trouble);
		for (const file of files ?? []) {
			this.#reading = this.#reading.then(() => this.#read(file)).catch((error) => fill(this.#trouble, problem(`${file.name} was not attached`, error)));
		}
	}

	/** @param {File} file */
	async #read(file) {
		if (!imageTypes.includes(file.type) || !file.size) throw new Error("Choose a PNG, JPEG, GIF or WebP image.");
		if (this.#images.length >= maxImages || this.#images.reduce((bytes, image) => bytes + image.size, file.size) > maxBytes) {
			throw new Error(`A message takes ${maxImages} images, and ${maxBytes >> 20} MiB of them in all.`);
		}
		const data = await base64(file);
		this.#images.push({ name: file.name, size: file.size, mediaType: file.type, data });
		this.#drawPreviews();
	}

	/** @param {Draft} draft */
	#set({ text, images }) {
		this.#text.value = text;
		this.#images = images;
		fill(this.#trouble);
		this.#drawPreviews();
	}

	#drawPreviews() {
		fill(this.#previews, ...this.#images.map((image, i) => {
			const remove = () => {
				this.#images.splice(i, 1);
				this.#drawPreviews();
				this.focus();
			};
			return h("div", {}, picture(image, image.name), h("button", { class: "round", type: "button", "aria-label": `Remove ${image.name}`, click: remove }, icon("close")));
		}));
	}
}
