// JSON that keeps large integers exact. An order number must not be rounded on its way to whoever approves it.

const SHORT_CHARS = 40;

export function parse(text) {
  return JSON.parse(text, (_, value, context) => {
    const isInexact = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source);
    return isInexact ? JSON.rawJSON(context.source) : value;
  });
}

/** `parse`, for what a person has typed. */
export function parseField(name, text) {
  try {
    return parse(text);
  } catch (error) {
    throw new Error(`${name} is not JSON: ${error.message}`);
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
