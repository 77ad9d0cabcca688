// Building elements. Every string becomes a text node: nothing here parses HTML.

/** `el("button.primary", {onclick}, "Go")`. Attributes and children that are null or false are left out. */
export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (isPresent(value)) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...rest);
}

export function fill(node, ...children) {
  node.replaceChildren();
  // One by one, since there can be more than a call takes arguments.
  for (const child of children.flat(Infinity)) if (isPresent(child) && child !== "") node.append(child);
  return node;
}

export function button(label, onclick, style = "", attributes = {}) {
  return el(`button${style}`, { type: "button", onclick, ...attributes }, label);
}

/** Make `parent` hold one node for each item. A node that stays is not touched, so it keeps its text and focus. */
export function reconcile(parent, items, keyOf, make) {
  const wanted = new Set(items.map(keyOf));
  const gone = [...parent.children].filter((node) => !wanted.has(node.dataset.key));
  gone.forEach((node) => node.remove());
  const kept = new Map([...parent.children].map((node) => [node.dataset.key, node]));
  items.forEach((item, index) => {
    const node = kept.get(keyOf(item)) ?? make(item);
    node.dataset.key = keyOf(item);
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
  });
}

/** A function that runs `work`, never twice at once: calls made meanwhile come to one more run. */
export function coalesced(work) {
  let running = null;
  let again = false;
  const loop = async () => {
    try {
      do {
        again = false;
        await work();
      } while (again);
    } finally {
      running = null;
    }
  };
  return () => {
    again = true;
    return (running ??= loop());
  };
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;
