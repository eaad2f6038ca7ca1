// A record's bytes to layers that can be sampled. Every version that was ever written must stay readable here.

import { inBricks } from "./bricks.js";
import { inverse } from "./geometry.js";
import { checkHeader, damaged, holdsClasses, unpackedBytes } from "./header.js";

const PREAMBLE = 12;
const NEWEST_VERSION = 2;
const REMARK = "   "; // It parts a case's name from its score, which changes with the step.

export async function readRecord(buffer) {
  const bytes = new Uint8Array(buffer);
  const decoded = (start, end) => new TextDecoder().decode(bytes.subarray(start, end));
  if (bytes.length < PREAMBLE || decoded(0, 4) !== "MXVR") throw damaged("it does not start like a volume");
  const [version, length] = [4, 8].map((offset) => new DataView(buffer).getUint32(offset, true));
  if (version > NEWEST_VERSION) throw new Error(`This record has format ${version}. Upgrade monai-ext to open it.`);
  let header;
  try {
    header = JSON.parse(decoded(PREAMBLE, PREAMBLE + length));
  } catch {
    throw damaged("its header cannot be read");
  }
  checkHeader(header);

  let end = PREAMBLE + length;
  const streams = header.layers.map((layer) => bytes.subarray(end, (end += layer.size)));
  if (end !== bytes.length) throw damaged(`it has ${bytes.length} bytes where its header promises ${end}`);
  const layers = await Promise.all(header.layers.map((layer, at) => readLayer(layer, streams[at], header)));
  const only = (role) => layers.find((layer) => layer.role === role);
  return {
    ...header,
    title: header.name,
    name: header.name.split(REMARK)[0],
    // A zlib stream ends with a checksum of what it holds.
    labelSum: only("label")?.isBlank === false ? String(streams[layers.indexOf(only("label"))].subarray(-4)) : undefined,
    // By a mask's code, the rows of its classes, from the bottom to the one on top.
    members: [[], ...header.classes.slice(1).map((_, at) => [at + 1]), ...(header.overlaps ?? [])],
    notes: Array.isArray(header.notes) ? header.notes.map(String) : [],
    layers,
    images: layers.filter((layer) => layer.role === "image"),
    label: only("label"),
    prediction: only("prediction"),
    heatmap: only("heatmap"),
    classes: header.classes.map((entry) => ({ ...entry, color: fromHex(entry.color) })),
    heatColors: only("heatmap") && fromHex(header.heat_colors),
    memory: layers.reduce((sum, layer) => sum + layer.voxels.byteLength, 0),
  };
}

const fromHex = (hex) => hex.match(/../g).map((pair) => parseInt(pair, 16));

async function readLayer(layer, stream, header) {
  const toVoxel = inverse(layer.affine);
  if (!toVoxel.flat().every(Number.isFinite)) throw damaged(`the affine of its ${layer.role} is flat`);
  const planes = await inflate(stream, unpackedBytes(layer)).catch(() => {
    throw damaged(`its ${layer.role} cannot be unpacked`);
  });
  const codes = layer.bytes === 1 ? planes : joinPlanes(planes);
  if (!holdsClasses(layer)) {
    return { ...layer, toVoxel, ...inBricks(addUp(codes), layer.shape), table: valueTable(layer) };
  }
  const [most, listed] = [greatest(codes), header.classes.length + (header.overlaps?.length ?? 0)];
  if (most >= listed) throw damaged(`its ${layer.role} has a class that it does not list`);
  return { ...layer, toVoxel, ...inBricks(codes, layer.shape), isBlank: most === 0 };
}

/** Stops at the promised size, however much more the stream would give. */
async function inflate(stream, size) {
  const reader = new Response(stream).body.pipeThrough(new DecompressionStream("deflate")).getReader();
  const bytes = new Uint8Array(size);
  let filled = 0;
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    bytes.set(part.value, filled);
    filled += part.value.length;
  }
  if (filled < size) throw new RangeError("too few voxels");
  return bytes;
}

function joinPlanes(planes) {
  const codes = new Uint16Array(planes.length / 2);
  for (let at = 0; at < codes.length; at++) codes[at] = planes[at] | (planes[at + codes.length] << 8);
  return codes;
}

function addUp(codes) {
  for (let at = 1; at < codes.length; at++) codes[at] += codes[at - 1];
  return codes;
}

function greatest(codes) {
  let most = 0;
  for (let at = 0; at < codes.length; at++) if (codes[at] > most) most = codes[at];
  return most;
}

function valueTable({ bytes, codes, values }) {
  const table = new Float64Array(256 ** bytes).fill(NaN);
  for (let knot = 1; knot < codes.length; knot++) {
    const step = (values[knot] - values[knot - 1]) / (codes[knot] - codes[knot - 1]);
    for (let code = codes[knot - 1]; code < codes[knot]; code++) {
      table[code] = values[knot - 1] + step * (code - codes[knot - 1]);
    }
    table[codes[knot]] = values[knot];
  }
  return table;
}
