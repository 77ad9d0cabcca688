// The to-do list of an agent that plans.

import { el, fill } from "./dom.js";

const SIGNS = { pending: "", in_progress: "•", done: "✓", cancelled: "–", failed: "!" };

export function todos() {
  const [tally, list] = [el("span.faint"), el("ul")];
  const node = el("details.todos", { open: true, hidden: true }, el("summary", "To-dos", tally), list);

  function update({ todos: items }) {
    if (items === undefined) return;
    node.hidden = !items?.length;
    fill(tally, `${items?.filter((each) => each.status === "done").length} of ${items?.length} done`);
    fill(list, items?.map(todo));
  }

  return { node, update };
}

function todo({ content, status }) {
  const words = status.replace("_", " ");
  const sign = el("span.sign", { role: "img", "aria-label": words, title: words }, SIGNS[status]);
  return el("li", { "data-status": status }, sign, el("span", content));
}
