// Reads the page's data: the reverse of page/pack.py.

const pack = JSON.parse(document.getElementById("pack").textContent);
const page = pack.at(-1);

const EXACT = { 1: Int8Array, 2: Int16Array, 4: Float32Array, 8: Float64Array };

function bufferOf(base64) {
  return Uint8Array.from(atob(base64), (char) => char.charCodeAt(0)).buffer;
}

function unpack(value) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map(unpack);
  if ("$" in value) return unpack(pack[value.$]);
  if ("floats" in value) return new Float32Array(bufferOf(value.floats));
  if ("exact" in value) return new EXACT[value.size](bufferOf(value.exact));
  if ("ticks" in value) return clockTimes(value);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, unpack(item)]));
}

// As text, since Plotly would move a numeric time into the reader's own zone.
function clockTimes({ ticks, size, start, tick }) {
  const Counts = { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array, 8: BigUint64Array }[size];
  const clockTime = (count) => new Date(start + tick * Number(count)).toISOString().slice(0, -1);
  return Array.from(new Counts(bufferOf(ticks)), clockTime);
}
