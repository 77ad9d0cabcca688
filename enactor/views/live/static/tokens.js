// The tokens of the place that was chosen in the net.

import { button, coalesced, el, fill } from "./dom.js";
import { counted, fields } from "./parts.js";

export function inspector({ ask, complain, state }, onClose) {
  const [title, list] = [el("h3"), el(".token-list", { tabindex: 0 })];
  const close = button("×", onClose, ".quiet", { "aria-label": "Close" });
  const node = el("aside.inspector", { hidden: true, "aria-label": "Tokens" }, el("header", title, close), list);
  let place = null;

  const refresh = coalesced(async () => {
    const asked = place;
    if (asked === null) return;
    const { count, tokens } = await ask("tokens", { place: asked, at: state.position.seq });
    if (asked !== place) return;
    fill(title, asked, el("span.faint", counted(count, "token")));
    fill(list, tokens.map(token), count > tokens.length && el("p.faint", `These are the oldest ${tokens.length}.`));
    node.hidden = false;
  });

  function show(chosen) {
    place = chosen;
    if (place === null) node.hidden = true;
    refresh().catch(complain);
  }

  return { node, show };
}

const token = ({ id, value }) => el(".token", el("h4", `Token ${id}`), fields(value));
