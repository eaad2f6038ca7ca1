// What the mouse, touch and keys do on a pane.

import { isTextField } from "./dom.js";
import { AXES } from "./geometry.js";

const CLICK_REACH = 4; // Pixels that a press may travel and still be a click.
const WINDOW_TRAVEL = 300; // Pixels of dragging that shift the window by its width.
const WHEEL_NOTCH = 40; // A touchpad sends a notch in many small parts.
const SLICE_KEYS = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1, PageUp: 10, PageDown: -10 };
const PAN_KEYS = { ArrowUp: [0, -1], ArrowRight: [1, 0], ArrowDown: [0, 1], ArrowLeft: [-1, 0] };
const PAN_PIXELS = 40;
const ZOOM_KEYS = { "+": 1.25, "=": 1.25, "-": 0.8 };

export function listen(pane, card, changed) {
  const { node } = pane;
  let drag;
  let turned = 0;
  const on = (type, act) => {
    const handle = (event) => {
      if (!card.record || !pane.projection) return;
      act(event, card);
      changed();
    };
    node.addEventListener(type, handle, { passive: false });
  };
  const place = (event) => {
    const { left, top } = node.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };
  const world = (event) => pane.projection.toWorld(...place(event));

  on("pointerleave", () => (card.hover = undefined));
  on("contextmenu", (event) => event.preventDefault());
  on("pointerdown", (event, { view }) => {
    if (event.target.closest("button")) return;
    node.setPointerCapture(event.pointerId);
    const kind = event.button !== 0 ? "pan" : event.shiftKey ? "point" : "window";
    drag = { kind, from: place(event), projection: pane.projection, centre: view.centre, window: card.window };
  });
  on("pointermove", (event, { record, view, page }) => {
    card.hover = { pane, place: place(event) };
    page.active = card;
    if (!isTextField(document.activeElement)) node.focus({ preventScroll: true }); // The keys follow the pointer.
    if (!drag) return;
    const [right, down] = place(event).map((value, at) => value - drag.from[at]);
    drag.moved ||= Math.hypot(right, down) > CLICK_REACH;
    if (!drag.moved) return;
    const [grabbed, reached] = [drag.from, place(event)].map((spot) => drag.projection.toWorld(...spot));
    if (drag.kind === "point") view.pointAt(record, world(event), pane.axis);
    if (drag.kind === "pan")
      view.centreOn(
        record,
        AXES.map((at) => drag.centre[at] + grabbed[at] - reached[at]),
      );
    if (drag.kind === "window") page.setWindow(card, dragged(drag.window, right, down));
  });
  on("pointerup", (event, { record, view }) => {
    if (drag && !drag.moved && drag.kind !== "pan") view.pointAt(record, world(event), pane.axis);
    drag = undefined;
  });
  on("pointercancel", () => (drag = undefined));
  on("wheel", (event, { record, view }) => {
    event.preventDefault();
    const turn = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_NOTCH);
    if (event.ctrlKey || event.metaKey) {
      view.zoomTo(record, view.zoom * Math.exp((-Math.sign(turn) * Math.min(Math.abs(turn), 25)) / 100), world(event));
    } else if (Math.abs((turned += turn)) >= WHEEL_NOTCH) {
      view.scroll(record, pane.axis, -Math.sign(turned));
      turned = 0;
    }
  });
  on("keydown", (event, { record, view }) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.shiftKey && event.key in PAN_KEYS) {
      const [x, y] = pane.size.map((side, at) => side / 2 + PAN_PIXELS * PAN_KEYS[event.key][at]);
      view.centreOn(record, pane.projection.toWorld(x, y).with(pane.axis, view.centre[pane.axis]));
    } else if (event.key in SLICE_KEYS) view.scroll(record, pane.axis, SLICE_KEYS[event.key]);
    else if (event.key in ZOOM_KEYS) view.zoomTo(record, view.zoom * ZOOM_KEYS[event.key]);
    else return;
    event.preventDefault();
  });
}

/** To the right widens the window, and downwards raises its level, which darkens the image. */
function dragged([low, high], right, down) {
  const level = (low + high) / 2 + ((high - low) * down) / WINDOW_TRAVEL;
  const half = ((high - low) / 2) * Math.exp(right / WINDOW_TRAVEL);
  return [level - half, level + half];
}
