// JSON that keeps large integers exact. An order number must not be rounded on its way to whoever approves it.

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

export const pretty = (data) => JSON.stringify(data, null, 2);

export const isRecord = (data) => data !== null && typeof data === "object" && !Array.isArray(data) && !JSON.isRawJSON?.(data);
