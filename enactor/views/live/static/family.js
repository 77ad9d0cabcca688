// The tree of an enactment's forks, and its children.

import { button, coalesced, el, fill } from "./dom.js";
import { chip, counted } from "./parts.js";

export function family({ ask, complain, open, state }) {
  const node = el(".family");
  let shown = "";

  function relative({ id, status, seq, fork_seq: forkedAt, depth = 0 }) {
    const isThis = id === state.about.id;
    const name = isThis ? el("strong", { "aria-current": "true" }, id) : button(id, () => open(id), ".link");
    const facts = [counted(seq, "event"), forkedAt && `forked at event ${forkedAt}`].filter(Boolean).join(" · ");
    const row = el(depth ? "li.branch" : "li", el("span.relative", name, el("span.faint", facts)), chip(status));
    row.style.setProperty("--depth", Math.min(depth, 8));
    return row;
  }

  const refresh = coalesced(async () => {
    const found = await ask("family", {});
    if (shown === (shown = JSON.stringify(found))) return;
    const { tree, children } = found;
    fill(
      node,
      el("h4", "Fork tree"),
      el("ul", tree.map(relative)),
      tree.length === 1 && el("p.faint", "It has no forks. Slide to any event, and choose Fork here."),
      children.length > 0 && [el("h4", "Children"), el("ul", children.map(relative))],
    );
  });

  const reveal = () => refresh().catch(complain);
  return { node, reveal, update: (changes) => node.offsetParent && (changes.position || changes.standing) && reveal() };
}
