// A list that grows at its end and is read backwards, a page at a time. See paging.py.

import { button, el, fill } from "./dom.js";

const NEAR_END_PX = 48;

export function feed({ label, draw, fetchEarlier, onError, tail = [] }) {
  const items = el("ol.items");
  const more = button("Show earlier", () => showEarlier().catch(onError), ".earlier", { hidden: true });
  const content = el(".feed-content", more, items, tail);
  const node = el(".feed", { role: "log", "aria-label": label, tabindex: 0 }, content);
  let earlier = null;
  let isAtEnd = true;
  let lastTop = 0;

  // Only scrolling up lets go of the end. A change of size moves the end too, and that must not.
  node.addEventListener("scroll", () => {
    const isNear = node.scrollHeight - node.scrollTop - node.clientHeight < NEAR_END_PX;
    if (node.clientHeight) isAtEnd = isNear || (isAtEnd && node.scrollTop >= lastTop);
    lastTop = node.scrollTop;
  });
  const sizes = new ResizeObserver(() => isAtEnd && (node.scrollTop = node.scrollHeight));
  [node, content].forEach((each) => sizes.observe(each));

  function setEarlier(next) {
    earlier = next;
    more.hidden = next === null;
  }

  async function showEarlier() {
    const asked = earlier;
    const page = await fetchEarlier(asked);
    if (asked !== earlier) return;
    const fromEnd = node.scrollHeight - node.scrollTop;
    isAtEnd = false;
    items.prepend(...page.items.map(draw));
    setEarlier(page.earlier);
    node.scrollTop = node.scrollHeight - fromEnd;
  }

  function show(page) {
    if (page.continues) return items.append(...page.items.map(draw));
    fill(items, page.items.map(draw));
    setEarlier(page.earlier);
    isAtEnd = true;
    node.scrollTop = node.scrollHeight;
  }

  return { node, show, hold: () => (isAtEnd = false) };
}
