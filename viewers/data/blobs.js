// The data that overlaptrace/render/page.py embeds in the page.

function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

const holder = (name) => document.getElementById(`data-${name}`);

function inflated(name) {
  const compressed = new Response(fromBase64(holder(name).textContent));
  return new Response(compressed.body.pipeThrough(new DecompressionStream("deflate")));
}

export const readOutline = () => JSON.parse(holder("outline").textContent);
export const readText = (name) => inflated(name).text();
export const readBytes = async (name) => new Uint8Array(await inflated(name).arrayBuffer());
