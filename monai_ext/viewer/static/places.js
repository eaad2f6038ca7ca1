// Where in a record the planes should go: to a class, or to the largest error of the classes that are shown.

import { shownMembers } from "./classes.js";
import { AXES, apply } from "./geometry.js";
import { codeAt } from "./sampling.js";

const MOST_BLOCKS = 40; // Along an axis. Regions are found among blocks of voxels, as for the static pictures.

/** A voxel of the class's largest region, in the label or else the prediction. */
export function heartOf(record, number) {
  const row = record.classes.findIndex((each) => each.number === number);
  const holds = record.members.map((rows) => rows.includes(row));
  for (const layer of [record.label, record.prediction].filter(Boolean)) {
    const point = row > 0 && inLargestRegion(layer, (at) => holds[layer.voxels[at]]);
    if (point) return point;
  }
  return undefined;
}

/** A record names a point in its largest error or, if it has none, one at which its masks agree. */
export const hasError = ({ label, prediction, largest_error: point }) =>
  Boolean(label && prediction) && (codeAt(label, point) ?? 0) !== (codeAt(prediction, point) ?? 0);

/** Undefined if the classes that are not hidden have no error. */
export function largestError(record, hidden) {
  if (!hasError(record)) return undefined;
  if (hidden.length === 0) return record.largest_error;
  const { label, prediction } = record;
  const texts = shownMembers(record, hidden).map(String);
  const firsts = new Map(texts.map((text, code) => [text, code]));
  const alike = Uint16Array.from(texts, (text) => firsts.get(text));
  const predicted =
    String([label.shape, label.affine]) === String([prediction.shape, prediction.affine])
      ? (at) => prediction.voxels[at]
      : (_, i, j, k) => codeAt(prediction, apply(label.affine, [i, j, k])) ?? 0;
  return inLargestRegion(label, (at, i, j, k) => alike[label.voxels[at]] !== alike[predicted(at, i, j, k)]);
}

/** A point of the world in the largest region of voxels for which `test(offset, i, j, k)` holds. */
function inLargestRegion(layer, test) {
  const sides = layer.shape.map((length) => Math.ceil(length / MOST_BLOCKS));
  const row = MOST_BLOCKS + 2; // With a rim of empty blocks, so that each has six neighbours.
  const strides = [row * row, row, 1];
  const [byI, byJ, byK] = AXES.map((axis) =>
    Int32Array.from({ length: layer.shape[axis] }, (_, at) => (1 + Math.floor(at / sides[axis])) * strides[axis]),
  );
  const counts = new Int32Array(row ** 3);
  visit(layer, [0, 0, 0], layer.shape, test, (i, j, k) => counts[byI[i] + byJ[j] + byK[k]]++);

  const steps = strides.flatMap((stride) => [stride, -stride]);
  const blocks = largestPiece(counts, steps);
  if (blocks.length === 0) return undefined;
  const density = (block) => steps.reduce((sum, step) => sum + counts[block + step], counts[block]);
  const most = blocks.reduce((best, block) => Math.max(best, density(block)), 0);
  const corner = (block) => AXES.map((axis) => ((Math.floor(block / strides[axis]) % row) - 1) * sides[axis]);
  const start = central(blocks.filter((block) => density(block) >= 0.9 * most).map(corner));
  const end = AXES.map((axis) => Math.min(start[axis] + sides[axis], layer.shape[axis]));
  const voxels = [];
  visit(layer, start, end, test, (...voxel) => voxels.push(voxel));
  return apply(layer.affine, central(voxels));
}

/** The connected blocks that hold the most voxels. */
function largestPiece(counts, steps) {
  const left = counts.slice();
  let [best, most] = [[], 0];
  left.forEach((count, first) => {
    if (count === 0) return;
    const piece = [first];
    left[first] = 0;
    for (const block of piece) {
      for (const step of steps.filter((each) => left[block + each] > 0)) {
        left[block + step] = 0;
        piece.push(block + step);
      }
    }
    const size = piece.reduce((sum, block) => sum + counts[block], 0);
    if (size > most) [best, most] = [piece, size];
  });
  return best;
}

/** The point that is nearest to the mean of all. */
function central(points) {
  const mean = AXES.map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
  const distance = (point) => Math.hypot(...AXES.map((axis) => point[axis] - mean[axis]));
  return points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
}

function visit({ offsets: [byI, byJ, byK] }, [i0, j0, k0], [I, J, K], test, found) {
  for (let i = i0; i < I; i++) {
    for (let j = j0; j < J; j++) {
      const start = byI[i] + byJ[j];
      for (let k = k0; k < K; k++) if (test(start + byK[k], i, j, k)) found(i, j, k);
    }
  }
}
