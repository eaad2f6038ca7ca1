// One plane of a record on a canvas.

import { Cells } from "./classes.js";
import * as colors from "./colors.js";
import { clamp } from "./geometry.js";
import { cutValues } from "./sampling.js";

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
    draw(
      colors.shade(values, record.heatmap.window, colors.heatShades(record, opacityOf(overlays.heatmap))),
      raster,
      true,
    );
  }
  const raster = visiblePart(box, projection);
  const pixels = raster.columns > 0 && raster.rows > 0 && classPixels(record, overlays, projection, raster);
  if (pixels) draw(pixels, raster, false);
}

export const opacityOf = (overlay) => overlay.opacity[overlay.style];

function classPixels(record, overlays, projection, raster) {
  const errors = overlays.errors.shown && record.label && record.prediction;
  const roles = ["prediction", "label"].filter((role) => errors || (record[role] && overlays[role].shown));
  if (roles.length === 0) return undefined;
  const cells = new Cells(
    roles.map((role) => record[role]),
    projection,
    raster,
  );
  if (errors) {
    cells.fillErrors(cells.cut(record.label), cells.cut(record.prediction), opacityOf(overlays.errors));
    return cells.spread();
  }
  const drawnAs = (style) =>
    roles
      .filter((role) => overlays[role].style === style)
      .map((role) => [cells.cut(record[role]), colors.classShades(record.classes, opacityOf(overlays[role]))]);
  for (const [cut, shades] of drawnAs("fill")) cells.fill(cut, shades);
  const pixels = cells.spread();
  const width = Math.min(projection.width, projection.height) * projection.zoom > 300 ? 2 : 1;
  for (const [cut, shades] of drawnAs("outline")) cells.outline(pixels, cut, shades, width);
  return pixels;
}

/** A raster of the pane's own pixels. */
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
  const bytes = new Uint8ClampedArray(pixels.buffer, 0, pixels.byteLength);
  sheet.getContext("2d").putImageData(new ImageData(bytes, columns, rows), 0, 0);
  context.imageSmoothingEnabled = smooth;
  context.drawImage(sheet, x, y, width, height);
}
