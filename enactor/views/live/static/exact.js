// Showing text so that it cannot look like other text.

import { el } from "./dom.js";

const PIECES_A_BLOCK = 900;
const HIDDEN = String.raw`[[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]--[\n\t ]]`;
const RIGHT_TO_LEFT = String.raw`[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]`;
const AT_AN_EDGE = String.raw`^[\n\t ]|[\t ](?=\n)|[\n\t ]$`;
const SPECIAL = new RegExp(`(${HIDDEN}+|${AT_AN_EDGE})|([${RIGHT_TO_LEFT}--${HIDDEN}]+)`, "v");

const hex = (number) => number.toString(16).toUpperCase().padStart(4, "0");
const spelt = (hidden) => Array.from(hidden, (each) => `U+${hex(each.codePointAt(0))}`).join(" ");
const WAYS = [(plain) => plain, (hidden) => el("mark", spelt(hidden)), (word) => el("bdi", word)];

/** What cannot be seen is spelt out. A word that reads from the right is isolated, or it would move its neighbours. */
export function exact(text) {
  const pieces = text.split(SPECIAL).map((piece, index) => piece && WAYS[index % WAYS.length](piece));
  if (pieces.length <= PIECES_A_BLOCK) return pieces;
  // The time to lay a block out grows with the square of its pieces, so one long block would freeze the page.
  const blocks = [];
  while (pieces.length) blocks.push(el(".stretch", pieces.splice(0, PIECES_A_BLOCK)));
  return blocks;
}

/** The same JSON, with an escape for whatever cannot be seen. */
export const legible = (json) =>
  json.replace(new RegExp(HIDDEN, "gv"), (hidden) => hidden.replace(/./gs, (unit) => `\\u${hex(unit.charCodeAt(0))}`));
