// Drives a vendor's own client library against the gateway, for the Go tests:
//
//   node drive.js chat|responses|messages URL TOKEN
//
// Each line of stdin is a Step, and is answered by an Outcome on stdout.

import { createInterface } from "node:readline";

/**
 * @typedef {object} Step
 * @property {string} model
 * @property {boolean} [follow] Go on with the last conversation.
 * @property {boolean} [stream] Use the library's stream helper.
 * @property {boolean} [abort] Give up at the first streamed text.
 * @property {string} [token] In place of the right one.
 * @property {number} [retries] How often the library may send a failed request again.
 * @property {string} [system]
 * @property {string} [text]
 * @property {string} [png] In base64.
 * @property {{name: string, schema: Schema}} [tool]
 * @property {{id: string, text: string}[]} [results]
 * @property {Schema} [schema] Of the answer.
 */

/** @typedef {{type: "object", [keyword: string]: unknown}} Schema */

/**
 * @typedef {object} Answer
 * @property {string} text
 * @property {{id: string, name: string, args: unknown}[]} calls
 * @property {string} stop In the API's own words.
 * @property {number} outputTokens
 */

/**
 * @typedef {object} Call
 * @property {{baseURL: string, apiKey: string, maxRetries: number}} client
 * @property {AbortSignal} signal
 * @property {(delta: string) => void} onText
 */

/**
 * A Conversation keeps its history as the library's documentation tells a program to.
 * @typedef {(step: Step, call: Call) => Promise<Answer>} Conversation
 */

const [api, url, token] = process.argv.slice(2);
/** @type {{converse: () => Conversation}} */
const { converse } = await import(`./${api}.js`);

let conversation = converse();
for await (const line of createInterface({ input: process.stdin })) {
  /** @type {Step} */
  const step = JSON.parse(line);
  if (!step.follow) conversation = converse();
  console.log(JSON.stringify(await take(step)));
}

/** @param {Step} step */
async function take(step) {
  const controller = new AbortController();
  /** @type {string[]} */
  const deltas = [];
  try {
    const answer = await conversation(step, {
      client: { baseURL: url, apiKey: step.token ?? token, maxRetries: step.retries ?? 0 },
      signal: controller.signal,
      onText(delta) {
        deltas.push(delta);
        if (step.abort) controller.abort();
      },
    });
    return { ...answer, deltas };
  } catch (thrown) {
    const error = /** @type {Error & {headers?: Headers}} */ (thrown);
    return { deltas, error: error.constructor.name, message: error.message, retryAfter: error.headers?.get("retry-after") };
  }
}
