// JSON that is written back as it was read, since a call is shown and edited through it. JavaScript alone would
// round a large integer, turn 1.0 into 1, and move the keys that are numbers to the front.

const SHORT_CHARS = 40;
const BEFORE_A_NUMERIC_KEY = /[{,]\s*"(?=~*\d+"\s*:)/g;
const DISGUISE = /^~(?=~*\d+$)/;

export function parse(text) {
  return JSON.parse(text.replace(BEFORE_A_NUMERIC_KEY, "$&~"), (_, value, context) =>
    typeof value === "number" ? asWritten(value, context?.source) : isRecord(value) ? inOrder(value) : value,
  );
}

function asWritten(number, source) {
  if (source) return JSON.stringify(number) === source ? number : JSON.rawJSON(source);
  if (Math.abs(number) > Number.MAX_SAFE_INTEGER) throw new Error("This browser would round a number. Update it.");
  return number;
}

function inOrder(record) {
  if (!Object.keys(record).some((key) => DISGUISE.test(key))) return record;
  const entries = new Map(Object.entries(record).map(([key, each]) => [key.replace(DISGUISE, ""), each]));
  return new Proxy(Object.fromEntries(entries), { ownKeys: () => [...entries.keys()] });
}

/** `parse`, for what a person has typed. */
export function parseField(name, text) {
  try {
    return parse(text);
  } catch (error) {
    throw new Error(`${name} is not JSON: ${error.message}`);
  }
}

export function isJson(text) {
  try {
    return JSON.parse(text) !== undefined;
  } catch {
    return false;
  }
}

/** Indented, but with whatever is short on one line. */
export function pretty(data, indent = "") {
  if (!isRecord(data) && !Array.isArray(data)) return JSON.stringify(data);
  const inner = `${indent}  `;
  const [open, close] = Array.isArray(data) ? "[]" : "{}";
  const items = Object.entries(data).map(
    ([name, each]) => (isRecord(data) ? `${JSON.stringify(name)}: ` : "") + pretty(each, inner),
  );
  const line = open + items.join(", ") + close;
  return line.length <= SHORT_CHARS ? line : `${open}\n${inner}${items.join(`,\n${inner}`)}\n${indent}${close}`;
}

export const isRecord = (data) =>
  data !== null && typeof data === "object" && !Array.isArray(data) && !JSON.isRawJSON?.(data);
