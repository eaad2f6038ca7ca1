// One plane of a record on a canvas.

import * as colors from "./colors.js";
import { clamp } from "./geometry.js";
import { cutClasses, cutValues } from "./sampling.js";

const RIM = 2; // Classes are cut this far past the pane, so that its edge is not outlined.

/** `look` holds the image layer, its window and the overlays' settings. */
export function paintPlane(canvas, projection, record, { image, window, overlays }) {
  const context = canvas.getContext("2d", { alpha: false });
  context.setTransform(canvas.width / projection.width, 0, 0, canvas.height / projection.height, 0, 0);
  context.fillRect(0, 0, projection.width, projection.height);
  const box = projection.cover(record.low, record.extent);
  const draw = (pixels, raster, smooth) => stretch(context, pixels, raster, smooth);

  const base = cutValues(image, projection);
  draw(colors.shade(base.values, window, colors.GREYS), base.raster, true);
  if (record.heatmap && overlays.heatmap.shown) {
    const { values, raster } = cutValues(record.heatmap, projection);
    draw(colors.shade(values, record.heatmap.window, colors.heatShades(record, opacityOf(overlays.heatmap))), raster, true);
  }
  const raster = visiblePart(box, projection);
  const pixels = raster.columns > 0 && raster.rows > 0 && classPixels(record, overlays, projection, raster);
  if (pixels) draw(pixels, raster, false);
}

export const opacityOf = (overlay) => overlay.opacity[overlay.style];
export const showsErrors = (record, overlays) => Boolean(overlays.errors.shown && record.label && record.prediction);

function classPixels(record, overlays, projection, raster) {
  const cut = (role) => cutClasses(record[role], projection, raster);
  const roles = ["prediction", "label"].filter((role) => record[role] && overlays[role].shown);
  if (roles.length === 0 && !showsErrors(record, overlays)) return undefined;
  const pixels = new Int32Array(raster.columns * raster.rows);
  if (showsErrors(record, overlays)) {
    colors.errors(pixels, cut("label"), cut("prediction"), opacityOf(overlays.errors));
    return pixels;
  }
  const line = { columns: raster.columns, width: Math.min(projection.width, projection.height) * projection.zoom > 300 ? 2 : 1 };
  for (const style of ["fill", "outline"]) {
    for (const role of roles.filter((each) => overlays[each].style === style)) {
      colors[style](pixels, cut(role), record.classes, opacityOf(overlays[role]), line);
    }
  }
  return pixels;
}

/** A raster of the pane's own pixels, so that a border is sharp and in its place at any zoom. */
function visiblePart(box, { width, height }) {
  const [x, right] = [box.x, box.x + box.width].map((edge) => clamp(Math.round(edge), -RIM, Math.ceil(width) + RIM));
  const [y, bottom] = [box.y, box.y + box.height].map((edge) => clamp(Math.round(edge), -RIM, Math.ceil(height) + RIM));
  return { x, y, width: right - x, height: bottom - y, columns: right - x, rows: bottom - y };
}

// One for each size in use: resizing a canvas costs more than filling it.
const sheets = new Map();
const MOST_SHEETS = 24;

function stretch(context, pixels, { x, y, width, height, columns, rows }, smooth) {
  const size = `${columns}×${rows}`;
  if (!sheets.has(size)) {
    if (sheets.size === MOST_SHEETS) sheets.clear();
    sheets.set(size, new OffscreenCanvas(columns, rows));
  }
  const sheet = sheets.get(size);
  sheet.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), columns, rows), 0, 0);
  context.imageSmoothingEnabled = smooth;
  context.drawImage(sheet, x, y, width, height);
}
