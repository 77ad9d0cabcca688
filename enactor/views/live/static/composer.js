// The box for a message to an agent. It is only ever hidden, so what was typed in it outlasts any update.

import { button, el } from "./dom.js";

export function composer({ act, complain, readOnly, state }) {
  const box = el("textarea", { rows: 1, "aria-label": "Message", onkeydown });
  const steer = el("button", { title: "Give it to the model before its next step" }, "Steer");
  const later = button("Follow up", () => send(true), "", { title: "Hold it until the agent would finish" });
  const node = el(
    "form.composer",
    { hidden: true, onsubmit: (event) => (event.preventDefault(), send(false)) },
    box,
    steer,
    later,
  );
  const isIdle = () => state.standing.status === "idle";
  let isSending = false;

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    node.requestSubmit();
  }

  async function send(isFollowUp) {
    const text = box.value;
    if (!text.trim() || isSending) return;
    isSending = true;
    try {
      await act("steer", { message: text, follow_up: isFollowUp || isIdle() });
      if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
    } catch (error) {
      complain(error);
    } finally {
      isSending = false;
    }
  }

  function update() {
    const isOpen = !readOnly && Boolean(state.controls?.verbs.includes("steer"));
    node.hidden = !isOpen && !(box.value && state.position.is_now);
    steer.disabled = later.disabled = !isOpen;
    later.hidden = isIdle();
    steer.textContent = isIdle() ? "Send" : "Steer";
    box.placeholder = isIdle() ? "Send a message…" : "Steer the agent…";
  }

  return { node, update };
}
