// The position and the values at a point, as a line of text.

import { box, rounded, signed, swatch, text } from "./dom.js";
import { AXES, clamp, thickness } from "./geometry.js";
import { coordinate } from "./pane.js";
import { codeAt } from "./sampling.js";

const NOTHING = "–";

export function readout(record, image, point) {
  const items = [item("position", ...position(record, point)), item("value", image.name, valueAt(image, point))];
  if (record.label) items.push(item("label", "Label", ...classAt(record, record.label, point)));
  if (record.prediction) items.push(item("prediction", "Prediction", ...classAt(record, record.prediction, point)));
  if (record.heatmap) items.push(item("heat", "Heat", valueAt(record.heatmap, point)));
  return items;
}

const item = (kind, name, ...value) => box(`reading ${kind}`, text("muted", name), text("figure", ...value));

function position(record, point) {
  const index = (axis) => signed(Math.floor((point[axis] - record.low[axis]) / thickness(record, axis)) + 0);
  if (record.convention === "stored") return ["Voxel", AXES.map(index).join(", ")];
  const place = AXES.map((axis) => coordinate(record, axis, point[axis])).join(", ");
  return record.anatomical ? ["RAS", `${place} mm`] : ["Position", place];
}

function valueAt(layer, point) {
  const code = codeAt(layer, point);
  if (code === undefined) return NOTHING;
  const value = layer.table[code];
  if (Number.isNaN(value)) return "not finite";
  if (layer.exact) return signed(value);
  // No more digits than the step between two codes bears out.
  const step = Math.abs(layer.table[code > 1 ? code - 1 : 2] - value);
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(step)) + 1;
  return `≈ ${signed(rounded(value, clamp(digits || 1, 1, 15)))}`;
}

function classAt(record, layer, point) {
  const code = codeAt(layer, point);
  if (code === undefined) return [NOTHING];
  if (code === 0) return [classTitle(record.classes[0])];
  const entries = record.members[code].map((row) => record.classes[row]).reverse();
  return entries.flatMap((entry, at) => [at > 0 ? ", " : "", swatch(entry.color), classTitle(entry)]);
}

export const classTitle = ({ number, name }) =>
  [number, `class ${number}`].includes(name) ? `class ${number}` : `${name} (${number})`;
