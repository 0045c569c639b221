import OpenAI from "openai";

/** @returns {import("./drive.js").Conversation} */
export function converse() {
  /** @type {OpenAI.ChatCompletionMessageParam[]} */
  const messages = [];
  return async (step, { client, signal, onText }) => {
    if (step.system) messages.push({ role: "system", content: step.system });
    for (const { id, text } of step.results ?? []) messages.push({ role: "tool", tool_call_id: id, content: text });
    if (step.text) {
      /** @type {OpenAI.ChatCompletionContentPart[]} */
      const content = [{ type: "text", text: step.text }];
      if (step.png) content.push({ type: "image_url", image_url: { url: `data:image/png;base64,${step.png}` } });
      messages.push({ role: "user", content });
    }
    /** @satisfies {OpenAI.ChatCompletionCreateParamsNonStreaming} */
    const request = {
      model: step.model,
      messages,
      tools: step.tool && [{ type: "function", function: { name: step.tool.name, parameters: step.tool.schema } }],
      response_format: step.schema && { type: "json_schema", json_schema: { name: "answer", strict: true, schema: step.schema } },
    };
    const { completions } = new OpenAI({ ...client, baseURL: `${client.baseURL}/v1` }).chat;
    const completion = step.stream
      ? await completions
          .stream({ ...request, stream_options: { include_usage: true } }, { signal })
          .on("content", onText)
          .finalChatCompletion()
      : await completions.create(request, { signal });

    const [{ message, finish_reason }] = completion.choices;
    messages.push(message);
    return {
      text: message.content ?? "",
      calls: (message.tool_calls ?? []).flatMap((call) =>
        call.type === "function" ? { id: call.id, name: call.function.name, args: JSON.parse(call.function.arguments) } : [],
      ),
      stop: finish_reason,
      outputTokens: completion.usage?.completion_tokens ?? 0,
    };
  };
}
