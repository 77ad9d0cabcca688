// Paging through one of the API's lists, whose pages are `{items, next}`.

import { button, coalesced, el, fill } from "./dom.js";

export function pager(fetchPage, show) {
  const [where, trouble] = [el("span.faint"), el("p.trouble", { role: "alert" })];
  const previous = button("Previous", () => turn(starts.slice(0, -1)));
  const next = button("Next", () => turn([...starts, following]));
  const node = el("nav.pager", { hidden: true, "aria-label": "Pages" }, previous, where, next);
  let starts = [null];
  let following = null;

  const refresh = coalesced(async () => {
    const asked = starts;
    try {
      const page = await fetchPage(asked.at(-1));
      if (asked !== starts) return;
      if (!page.items.length && starts.length > 1) return turn(starts.slice(0, -1));
      following = page.next;
      previous.disabled = starts.length === 1;
      next.disabled = following === null;
      node.hidden = previous.disabled && next.disabled;
      fill(where, `Page ${starts.length}`);
      fill(trouble);
      show(page.items);
    } catch (error) {
      fill(trouble, error.message);
    }
  });

  function turn(to) {
    starts = to;
    previous.disabled = next.disabled = true;
    refresh();
  }

  return { node, trouble, refresh, restart: () => turn([null]) };
}
