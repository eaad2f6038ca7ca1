// Checks a record's header, so that the rest of the page can trust it.

const MOST_UNPACKED_BYTES = 2 ** 30;
const MOST_LAYERS = 64;
const ROLES = ["image", "label", "prediction", "heatmap"];

export const damaged = (reason) => new Error(`This record is damaged: ${reason}.`);
export const holdsClasses = (layer) => layer.role === "label" || layer.role === "prediction";

const listOf = (value, length, test) => Array.isArray(value) && value.length === length && value.every(test);
const numbers = (value, length) => listOf(value, length, Number.isFinite);
const isCount = (value) => Number.isSafeInteger(value) && value > 0;
const isText = (value) => typeof value === "string";
const isHex = (value, bytes) => isText(value) && value.length === 2 * bytes && /^[0-9a-f]*$/.test(value);

function need(condition, field) {
  if (!condition) throw damaged(`its field “${field}” is wrong`);
}

export function checkHeader(header) {
  need(isText(header?.name), "name");
  need(["radiological", "neurological", "stored"].includes(header.convention), "convention");
  for (const field of ["low", "start", "largest_error"]) need(numbers(header[field], 3), field);
  need(numbers(header.extent, 3) && header.extent.every((side) => side > 0), "extent");
  need(listOf(header.slices, 3, isCount), "slices");
  const isClass = (entry) => isText(entry?.number) && isText(entry.name) && isHex(entry.color, 3);
  need(Array.isArray(header.classes) && header.classes.length > 0 && header.classes.every(isClass), "classes");
  const isOverlap = (rows) => Array.isArray(rows) && rows.every((row) => isCount(row) && row < header.classes.length);
  need(header.overlaps === undefined || (Array.isArray(header.overlaps) && header.overlaps.every(isOverlap)), "overlaps");
  const layers = header.layers;
  need(
    Array.isArray(layers) && layers.length <= MOST_LAYERS && layers.some((each) => each?.role === "image"),
    "layers",
  );
  layers.forEach(checkLayer);
  need(!layers.some((layer) => layer.role === "heatmap") || isHex(header.heat_colors, 768), "heat_colors");
  const bytes = layers.reduce((sum, layer) => sum + unpackedBytes(layer), 0);
  if (bytes > MOST_UNPACKED_BYTES) {
    const [size, limit] = [bytes, MOST_UNPACKED_BYTES].map((count) => count.toLocaleString("en"));
    throw new Error(`This record is too large: it unpacks to ${size} bytes, and the limit is ${limit}.`);
  }
}

export const unpackedBytes = (layer) => layer.shape.reduce((product, side) => product * side, layer.bytes);

function checkLayer(layer) {
  need(ROLES.includes(layer?.role), "role");
  need(listOf(layer.shape, 3, isCount), "shape");
  need(
    listOf(layer.affine, 3, (row) => numbers(row, 4)),
    "affine",
  );
  need(layer.bytes === 1 || layer.bytes === 2, "bytes");
  need(isCount(layer.size), "size");
  if (holdsClasses(layer)) return;
  need(layer.role === "heatmap" || isText(layer.name), "name");
  need(numbers(layer.window, 2) && layer.window[0] < layer.window[1], "window");
  const fits = (code, at) => isCount(code) && code < 256 ** layer.bytes && (at === 0 || code > layer.codes[at - 1]);
  need(Array.isArray(layer.codes) && layer.codes.length > 1 && layer.codes.every(fits), "codes");
  need(numbers(layer.values, layer.codes.length), "values");
}
