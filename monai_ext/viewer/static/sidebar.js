// The controls that apply to every card.

import { classList } from "./class-list.js";
import { box, element, text } from "./dom.js";
import { imageControls } from "./image-controls.js";
import { key, overlayControl } from "./overlay-controls.js";

const GESTURES = {
  "Wheel, arrows": "slice",
  Click: "crosshair",
  Drag: "window",
  "Ctrl + wheel, + and −": "zoom",
  "Right drag, Shift + arrows": "pan",
  "[ and ]": "step",
};

const group = (title, ...children) => box("group", element("h2", {}, title), ...children);

export function sidebar(page) {
  const { overlays } = page.settings;
  const image = imageControls(page);
  const controls = Object.keys(overlays).map((role) => overlayControl(role, overlays, page.changed));
  const [colors, classes] = [box("key"), classList(page)];
  const gesture = ([how, what]) => box(`for-${what}`, text("", how), text("muted", what));
  const help = box("help", ...Object.entries(GESTURES).map(gesture));
  const overlayGroup = group("Overlays", ...controls.map((control) => control.node), colors);
  const classGroup = group("Classes", classes.node);
  const node = element("aside", {}, group("Image", image.node), overlayGroup, classGroup, group("Mouse and keys", help));
  let last = { records: [] };

  function update() {
    const records = page.cards.map((card) => card.record).filter(Boolean);
    if (records.length === 0) return;
    image.update(page.filled[0]);
    const state = JSON.stringify([overlays, page.cards.map((card) => card.record && card.hidden)]);
    if (state === last.state && records.every((record, at) => record === last.records[at])) return;
    last = { state, records };
    controls.forEach((control) => control.update(records));
    overlayGroup.hidden = controls.every((control) => control.node.hidden);
    colors.replaceChildren(...key(records, overlays));
    classGroup.hidden = classes.update(records) === 0;
  }
  return { node, update };
}
