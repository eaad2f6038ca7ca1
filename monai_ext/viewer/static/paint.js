// One plane of a record on a canvas.

import { Cells, shownMembers } from "./classes.js";
import * as colors from "./colors.js";
import { clamp } from "./geometry.js";
import { cutValues } from "./sampling.js";

const RIM = 2; // Classes are cut this far past the pane, so that its edge is not outlined.

/** `look` holds the image layer, its window, the overlays' settings and the numbers of the hidden classes. */
export function paintPlane(canvas, projection, record, { image, window, overlays, hidden }) {
  const pane = { x: 0, y: 0, width: projection.width, height: projection.height };
  canvas.getContext("2d", { alpha: false }).fillRect(0, 0, canvas.width, canvas.height);

  const base = cutValues(image, projection);
  const sheet = sheetOf("image", colors.shade(base.values, window, colors.GREYS), base.raster);
  if (record.heatmap && overlays.heatmap.shown) {
    // On the image's sheet, which is far smaller than the pane: smoothing costs by the pixel that is drawn.
    const { values, raster } = cutValues(record.heatmap, projection);
    const shades = colors.heatShades(record, opacityOf(overlays.heatmap));
    lay(sheetOf("heat", colors.shade(values, record.heatmap.window, shades), raster), raster, sheet, base.raster, true);
  }
  lay(sheet, base.raster, canvas, pane, true);

  const raster = visiblePart(projection.cover(record.low, record.extent), projection);
  const pixels = raster.columns > 0 && raster.rows > 0 && classPixels(record, overlays, hidden, projection, raster);
  if (pixels) lay(sheetOf("classes", pixels, raster), raster, canvas, pane, false);
}

export const opacityOf = (overlay) => overlay.opacity[overlay.style];

function classPixels(record, overlays, hidden, projection, raster) {
  const errors = overlays.errors.shown && record.label && record.prediction;
  const roles = ["prediction", "label"].filter((role) => errors || (record[role] && overlays[role].shown));
  if (roles.length === 0) return undefined;
  const cells = new Cells(
    roles.map((role) => record[role]),
    projection,
    raster,
  );
  const members = shownMembers(record, hidden);
  if (errors) {
    cells.fillErrors(cells.cut(record.label), cells.cut(record.prediction), members, opacityOf(overlays.errors));
    return cells.spread();
  }
  const drawnAs = (style) =>
    roles
      .filter((role) => overlays[role].style === style)
      .map((role) => [cells.cut(record[role]), colors.classShades(record.classes, opacityOf(overlays[role]))]);
  for (const [classes, shades] of drawnAs("fill")) cells.fill(classes, members, shades);
  const pixels = cells.spread();
  const width = Math.min(projection.width, projection.height) * projection.zoom > 300 ? 2 : 1;
  for (const [classes, shades] of drawnAs("outline")) cells.outline(pixels, classes, members, shades, width);
  return pixels;
}

/** A raster of the pane's own pixels. */
function visiblePart(box, { width, height }) {
  const [x, right] = [box.x, box.x + box.width].map((edge) => clamp(Math.round(edge), -RIM, Math.ceil(width) + RIM));
  const [y, bottom] = [box.y, box.y + box.height].map((edge) => clamp(Math.round(edge), -RIM, Math.ceil(height) + RIM));
  return { x, y, width: right - x, height: bottom - y, columns: right - x, rows: bottom - y };
}

// One for each use and size: resizing a canvas costs more than filling it.
const sheets = new Map();
const MOST_SHEETS = 24;

function sheetOf(use, pixels, { columns, rows }) {
  const key = `${use} ${columns}×${rows}`;
  if (!sheets.has(key)) {
    if (sheets.size === MOST_SHEETS) sheets.clear();
    sheets.set(key, new OffscreenCanvas(columns, rows));
  }
  const sheet = sheets.get(key);
  const bytes = new Uint8ClampedArray(pixels.buffer, 0, pixels.byteLength);
  sheet.getContext("2d", { alpha: use !== "image" }).putImageData(new ImageData(bytes, columns, rows), 0, 0);
  return sheet;
}

/** Draws one canvas on another. Each stands for a rectangle of the pane. */
function lay(source, { x, y, width, height }, target, area, smooth) {
  const [perX, perY] = [target.width / area.width, target.height / area.height];
  const context = target.getContext("2d");
  context.imageSmoothingEnabled = smooth;
  context.drawImage(source, (x - area.x) * perX, (y - area.y) * perY, width * perX, height * perY);
}
