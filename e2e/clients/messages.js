import Anthropic from "@anthropic-ai/sdk";

/** @returns {import("./drive.js").Conversation} */
export function converse() {
  /** @type {Anthropic.MessageParam[]} */
  const history = [];
  /** @type {string | undefined} */
  let system;
  return async (step, { client, signal, onText }) => {
    system ??= step.system;
    /** @type {Anthropic.ContentBlockParam[]} */
    const content = (step.results ?? []).map(({ id, text }) => ({ type: "tool_result", tool_use_id: id, content: text }));
    if (step.png) content.push({ type: "image", source: { type: "base64", media_type: "image/png", data: step.png } });
    if (step.text) content.push({ type: "text", text: step.text });
    history.push({ role: "user", content });
    /** @satisfies {Anthropic.MessageCreateParamsNonStreaming} */
    const request = {
      model: step.model,
      max_tokens: 1024,
      system,
      messages: history,
      tools: step.tool && [{ name: step.tool.name, input_schema: step.tool.schema }],
      output_config: step.schema && { format: { type: "json_schema", schema: step.schema } },
    };
    const { messages } = new Anthropic(client);
    /** @type {Anthropic.Message} */
    const message = step.stream
      ? await messages.stream(request, { signal }).on("text", onText).finalMessage()
      : await messages.create(request, { signal });

    history.push({ role: "assistant", content: message.content });
    return {
      text: message.content.map((block) => (block.type === "text" ? block.text : "")).join(""),
      calls: message.content.flatMap((block) => (block.type === "tool_use" ? { id: block.id, name: block.name, args: block.input } : [])),
      stop: message.stop_reason ?? "",
      outputTokens: message.usage.output_tokens,
    };
  };
}
