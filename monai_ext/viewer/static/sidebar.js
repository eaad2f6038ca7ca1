// The controls that apply to every card.

import { box, element, text } from "./dom.js";
import { imageControls } from "./image-controls.js";
import { legend, overlayControl } from "./overlay-controls.js";

const GESTURES = {
  "Wheel, arrows": "slice",
  Click: "crosshair",
  Drag: "window",
  "Ctrl + wheel": "zoom",
  "Right drag": "pan",
  "[ and ]": "step",
};

const group = (title, ...children) => box("group", element("h2", {}, title), ...children);

export function sidebar(page) {
  const { overlays } = page.settings;
  const image = imageControls(page);
  const controls = Object.keys(overlays).map((role) => overlayControl(role, overlays, page.changed));
  const key = box("legend");
  const help = box("help", ...Object.entries(GESTURES).flatMap(([how, what]) => [text("", how), text("muted", what)]));
  const overlayGroup = group("Overlays", ...controls.map((control) => control.node), key);
  const node = element("aside", {}, group("Image", image.node), overlayGroup, group("Mouse and keys", help));
  let last = { records: [] };

  function update() {
    const cards = page.cards.filter((card) => card.record);
    const records = cards.map((card) => card.record);
    if (cards.length === 0) return;
    image.update(cards.find((card) => card.hover) ?? cards[0]);
    const state = JSON.stringify([overlays, records.length]);
    if (state === last.state && records.every((record, at) => record === last.records[at])) return;
    last = { state, records };
    controls.forEach((control) => control.update(records));
    overlayGroup.hidden = controls.every((control) => control.node.hidden);
    key.replaceChildren(...legend(records, overlays));
  }
  return { node, update };
}
