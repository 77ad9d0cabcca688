// Showing text so that it cannot look like other text.

import { el } from "./dom.js";

const HIDDEN = String.raw`[[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]--[\n\t ]]`;
const RIGHT_TO_LEFT = String.raw`[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]`;
const AT_AN_EDGE = String.raw`^[\n\t ]|[\t ](?=\n)|[\n\t ]$`;
const SPECIAL = new RegExp(`(${HIDDEN}+|${AT_AN_EDGE})|([${RIGHT_TO_LEFT}--${HIDDEN}]+)`, "v");

const hex = (number) => number.toString(16).toUpperCase().padStart(4, "0");

/** What cannot be seen is spelt out. A word that reads from the right is isolated, or it would move its neighbours. */
export function exact(text) {
  const spelt = (hidden) => el("mark", Array.from(hidden, (each) => `U+${hex(each.codePointAt(0))}`).join(" "));
  const draw = [(plain) => plain, spelt, (word) => el("bdi", word)];
  return text.split(SPECIAL).map((piece, index) => piece && draw[index % draw.length](piece));
}

/** The same JSON, with an escape for whatever cannot be seen. */
export const legible = (json) =>
  json.replace(new RegExp(HIDDEN, "gv"), (hidden) => hidden.replace(/./gs, (unit) => `\\u${hex(unit.charCodeAt(0))}`));
