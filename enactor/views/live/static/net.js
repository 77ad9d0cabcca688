// The net, with its token counts and marks. diagram.py draws it once, and this only changes classes and numbers.

import { camera } from "./camera.js";
import { button, el } from "./dom.js";
import { counted } from "./parts.js";
import { inspector } from "./tokens.js";

const KEYS = { tokens: "has tokens", enabled: "enabled", running: "running", doubted: "in doubt" };

export function net(context) {
  const { state } = context;
  const frame = el(".frame", {
    tabindex: 0,
    role: "group",
    "aria-label": "The net. Arrow keys pan, + and - zoom, 0 fits.",
  });
  const view = camera(frame);
  const tokens = inspector(context, () => choose(null));
  const legend = el(
    ".legend",
    Object.entries(KEYS).map(([key, words]) => el(`span.${key}`, words)),
  );
  const zoom = el(
    ".zoom",
    button("−", () => view.zoom(0.8), ".quiet", { "aria-label": "Zoom out" }),
    button("+", () => view.zoom(1.25), ".quiet", { "aria-label": "Zoom in" }),
    button("Fit", view.fit, ".quiet"),
    button("Widen", ({ target }) => (target.ariaPressed = node.classList.toggle("wide")), ".quiet.widen", {
      "aria-pressed": "false",
    }),
  );
  const node = el(
    "section.net",
    { "aria-label": "Net" },
    el(".stage", frame, tokens.node),
    el(".net-bar", legend, zoom),
  );
  const all = (selector) => [...frame.querySelectorAll(selector)];
  let chosen = null;

  function choose(place) {
    if (place === null) all(".place.chosen")[0]?.focus({ preventScroll: true });
    chosen = place === chosen ? null : place;
    all(".place").forEach((each) => each.classList.toggle("chosen", data(each, "name") === chosen));
    tokens.show(chosen);
  }

  /** Pick out a node's arcs, and the transitions that name a place instead of having an arc to it. */
  function trace(subject) {
    const [kind, name] = subject ? [subject.classList[0], data(subject, "name")] : [];
    all(".arc").forEach((arc) => arc.classList.toggle("traced", Boolean(subject) && data(arc, kind) === name));
    all(".transition").forEach((each) =>
      each.classList.toggle("traced", kind === "place" && data(each, "consults").includes(name)),
    );
  }

  function draw(text) {
    const svg = document.importNode(new DOMParser().parseFromString(text, "image/svg+xml").documentElement, true);
    svg.setAttribute("role", "group");
    view.show(svg);
    for (const place of all(".place")) {
      const toggle = () => choose(data(place, "name"));
      place.setAttribute("tabindex", 0);
      place.setAttribute("role", "button");
      place.addEventListener("click", toggle);
      place.addEventListener(
        "keydown",
        (event) => ["Enter", " "].includes(event.key) && (event.preventDefault(), toggle()),
      );
    }
    all(".transition").forEach((each) => each.setAttribute("role", "img"));
  }

  function showCounts() {
    for (const place of all(".place")) {
      const count = lookUp(state.counts, place) ?? 0;
      place.classList.toggle("marked", count > 0);
      place.setAttribute("aria-label", `${data(place, "name")}, ${counted(count, "token")}`);
      place.querySelector(".count text").textContent = count < 1000 ? count : `${Math.floor(count / 1000)}k`;
    }
  }

  function showMarks() {
    for (const transition of all(".transition")) {
      const mark = lookUp(state.marks, transition);
      transition.dataset.mark = mark ?? "";
      transition.setAttribute("aria-label", [data(transition, "name"), KEYS[mark]].filter(Boolean).join(", "));
    }
    view.attend(["doubted", "running", "enabled"].flatMap((mark) => all(`[data-mark=${mark}]`))[0]);
  }

  for (const type of ["pointerover", "focusin"]) {
    frame.addEventListener(type, (event) => trace(event.target.closest(".place, .transition")));
  }
  frame.addEventListener("pointerleave", () => trace(null));
  node.addEventListener("keydown", (event) => event.key === "Escape" && chosen !== null && choose(null));

  function update(changes) {
    if (changes.net) draw(changes.net.svg);
    if (changes.net || changes.counts) showCounts();
    if (changes.net || changes.marks) showMarks();
    if (changes.position) tokens.show(chosen);
  }

  return { node, update };
}

const data = (node, name) => JSON.parse(node.dataset[name]);

// A place may well be named `constructor`.
const lookUp = (table, node) => (Object.hasOwn(table, data(node, "name")) ? table[data(node, "name")] : undefined);
