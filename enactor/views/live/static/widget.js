// A notebook as the view's host. It speaks to widget.py in JSON text, which keeps large integers exact.

import { el, fill } from "./dom.js";
import { parse } from "./json.js";
import { view } from "./view.js";

const PATIENCE_MS = 4000;

export function render({ model, el: host }) {
  // In a shadow root, the notebook's styles do not reach the view, and its MathJax does not reach a model's text.
  const frame = el(".enactor");
  const outer = el(".enactor-widget", {
    "data-lm-suppress-shortcuts": true,
    onkeydown: (event) => event.stopPropagation(),
  });
  outer.attachShadow({ mode: "open" }).append(el("style", model.get("_styles")), frame);
  const still = `.${model.get("_still")}`;
  host.append(outer, el("style", `${still}, .jp-OutputArea-child:has(${still}) { display: none; }`));

  const pending = new Map();
  let shown;

  function request(message) {
    const ticket = String(Math.random());
    const slow = setTimeout(
      () => shown.warn("The kernel has not answered. It may be busy, or need this cell run again."),
      PATIENCE_MS,
    );
    const answered = new Promise((resolve, reject) => {
      pending.set(ticket, { resolve, reject });
      model.send({ ticket, request: JSON.stringify(message) });
    });
    return answered.finally(() => (clearTimeout(slow), pending.delete(ticket)));
  }

  function onMessage({ text }) {
    const { ticket, answer, error, is_refusal: isRefusal, since, changes, trouble } = parse(text);
    if (trouble) shown.warn(trouble);
    else if (changes) shown.receive(since, changes);
    else if (error) pending.get(ticket)?.reject(Object.assign(new Error(error), { isRefusal }));
    else pending.get(ticket)?.resolve(answer);
  }

  function show() {
    const { changes, read_only: readOnly } = parse(model.get("_opening"));
    const id = changes.about.id;
    if (shown?.state.about.id !== id) {
      shown = view({
        ask: (question, given) => request({ id, question, arguments: given }),
        act: (verb, body, workitem) => request({ id, verb, body, workitem }),
        open: (other) => request({ id, open: other }).catch((error) => shown.warn(error.message)),
        readOnly,
      });
      fill(frame, shown.node);
    }
    shown.receive(null, changes);
    shown.refresh();
  }

  model.on("msg:custom", onMessage);
  model.on("change:_opening", show);
  show();
  return () => {
    model.off("msg:custom", onMessage);
    model.off("change:_opening", show);
  };
}
