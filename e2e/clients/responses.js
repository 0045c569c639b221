import OpenAI from "openai";

/** @returns {import("./drive.js").Conversation} */
export function converse() {
  /** @type {OpenAI.Responses.ResponseInputItem[]} */
  const input = [];
  return async (step, { client, signal, onText }) => {
    if (step.system) input.push({ role: "developer", content: step.system });
    for (const { id, text } of step.results ?? []) input.push({ type: "function_call_output", call_id: id, output: text });
    if (step.text) {
      /** @type {OpenAI.Responses.ResponseInputContent[]} */
      const content = [{ type: "input_text", text: step.text }];
      if (step.png) content.push({ type: "input_image", detail: "auto", image_url: `data:image/png;base64,${step.png}` });
      input.push({ role: "user", content });
    }
    /** @satisfies {OpenAI.Responses.ResponseCreateParamsNonStreaming} */
    const request = {
      model: step.model,
      input,
      tools: step.tool && [{ type: "function", name: step.tool.name, parameters: step.tool.schema, strict: false }],
      text: step.schema && { format: { type: "json_schema", name: "answer", strict: true, schema: step.schema } },
    };
    const { responses } = new OpenAI({ ...client, baseURL: `${client.baseURL}/v1` });
    /** @type {OpenAI.Responses.Response} */
    const response = step.stream
      ? await responses
          .stream(request, { signal })
          .on("response.output_text.delta", (event) => onText(event.delta))
          .finalResponse()
      : await responses.create(request, { signal });
    if (response.error) throw new OpenAI.APIError(undefined, response.error, undefined, undefined);

    input.push(...response.output.filter((item) => item.type === "message" || item.type === "function_call" || item.type === "reasoning"));
    return {
      text: response.output_text,
      calls: response.output.flatMap((item) =>
        item.type === "function_call" ? { id: item.call_id, name: item.name, args: JSON.parse(item.arguments) } : [],
      ),
      stop: response.status ?? "",
      outputTokens: response.usage?.output_tokens ?? 0,
    };
  };
}
