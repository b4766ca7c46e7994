// Redrawing that keeps the user's place: the focus, what is half typed, and how far each list has been scrolled.

const MAX_PRESS = 1000; // milliseconds; a menu that opens may never report the release

const keyed = (parent) =>
  new Map([...parent.querySelectorAll("[data-key]")].map((element) => [element.dataset.key, element]));

let typing = null;
addEventListener("input", (event) => (typing = event.target), true);
for (const name of ["change", "hashchange"]) addEventListener(name, () => (typing = null), true);

let pressed = null;
addEventListener(
  "pointerdown",
  () =>
    (pressed = new Promise((release) => {
      addEventListener("pointerup", () => setTimeout(release), { once: true, capture: true });
      setTimeout(release, MAX_PRESS);
    })),
  true,
);

// A click is lost if its button is replaced while it is down.
export const released = () => pressed;

export function redraw(parent, ...children) {
  const active = parent.contains(document.activeElement) ? document.activeElement : null;
  const wasTyping = active && active === typing;
  const scrolled = [...keyed(parent)].map(([key, element]) => [key, element.scrollTop]).filter(([, top]) => top);
  if (wasTyping) active.onchange = null; // its removal must not commit it
  parent.replaceChildren(...children.flat().filter(Boolean));
  const now = keyed(parent);
  for (const [key, top] of scrolled) now.get(key)?.scrollTo({ top });
  if (!active) return;
  const successor = now.get(active.dataset.key);
  (successor && !successor.disabled ? successor : parent).focus({ preventScroll: true });
  if (successor?.type !== "text") return;
  if (wasTyping) {
    // Typed as text, so that the browser still reports the change when it is finished.
    successor.select();
    document.execCommand("insertText", false, active.value);
  } else if (active.selectionEnd > active.selectionStart) {
    successor.select();
  }
}
