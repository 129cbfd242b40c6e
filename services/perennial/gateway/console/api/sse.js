/** The messages of a text/event-stream body, in batches as they arrive. A comment makes an empty batch. */
export async function* batchesOf(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  let message = { data: [] };
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    const batch = [];
    rest = lines.pop();
    for (const line of lines) {
      const [, field, value] = line.match(/^([^:\r]*):? ?([^\r]*)/);
      if (field === "data") message.data.push(value);
      else if (field === "event" || field === "id") message[field] = value;
      else if (line === "" || line === "\r") {
        if (message.data.length) batch.push({ ...message, data: message.data.join("\n") });
        message = { data: [] };
      }
    }
    yield batch;
  }
}
