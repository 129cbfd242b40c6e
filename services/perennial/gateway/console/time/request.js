/** A request to either of OpenAI's APIs, as messages of a `role` with `text` and `calls`, beside its tools. */
export function readRequest({ messages, input, instructions, tools = [], ...settings }) {
  const opening = instructions ? [{ role: "system", content: instructions }] : [];
  return {
    messages: [...opening, ...(messages ?? input ?? [])].map(readMessage),
    tools: tools.map((tool) => tool.function ?? tool),
    settings,
  };
}

function readMessage(item) {
  if (item.type === "function_call") return { role: "assistant", text: "", calls: [item] };
  if (item.type === "function_call_output") return { role: "tool", text: textOf(item.output), calls: [] };
  if (!item.role) return { role: item.type, text: JSON.stringify(item), calls: [] };
  return { role: item.role, text: textOf(item.content), calls: item.tool_calls?.map((call) => call.function) ?? [] };
}

function textOf(content) {
  return Array.isArray(content) ? content.map((part) => part.text ?? "[image]").join("\n") : (content ?? "");
}
