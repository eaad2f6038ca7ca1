// What a layer holds on a raster: a rectangle of the pane, cut into columns and rows.

import { AXES, apply, clamp } from "./geometry.js";

const SMOOTH_SIDE = 256; // A coarser layer is interpolated to about this before it is coloured.
const MOST_OBLIQUE_SIDE = 512;
const NO_WEIGHT = 1e-6;

/** The code of the voxel that holds a point, or undefined outside the layer. */
export function codeAt(layer, point) {
  const [i, j, k] = apply(layer.toVoxel, point).map(Math.round);
  const [, rows, columns] = layer.shape;
  const inside = [i, j, k].every((index, axis) => index >= 0 && index < layer.shape[axis]);
  return inside ? layer.voxels[(i * rows + j) * columns + k] : undefined;
}

/** The voxel coordinates of the first cell's middle, and how they change by column and by row. */
export function walk(layer, projection, { x, y, width, height, columns, rows }) {
  const middle = (column, row) =>
    apply(layer.toVoxel, projection.toWorld(x + ((column + 0.5) * width) / columns, y + ((row + 0.5) * height) / rows));
  const start = middle(0, 0);
  const step = (next) => AXES.map((axis) => next[axis] - start[axis]);
  return [start, step(middle(1, 0)), step(middle(0, 1))];
}

/** The outer and the inner loop over a plane. Reading a slice waits on memory, so the inner takes the later axis. */
export function inMemoryOrder(projection, across, down) {
  return projection.across.along < projection.down.along ? [across, down] : [down, across];
}

/** Whether the layer's axes are the world's, to within a hundredth of a voxel over its whole length. */
export function isAligned({ affine, shape }) {
  const drift = (row, axis) => Math.abs((affine[row][axis] * shape[axis]) / affine[row][row]);
  return AXES.every((row) => AXES.every((axis) => row === axis || drift(row, axis) < 0.01));
}

/** A raster over the whole layer, whose cells divide its voxels evenly unless it is oblique. */
function rasterOver(layer, projection) {
  const { affine, shape } = layer;
  const extent = affine.map((row) => AXES.reduce((sum, axis) => sum + Math.abs(row[axis]) * shape[axis], 0));
  const low = apply(
    affine,
    shape.map((side) => (side - 1) / 2),
  ).map((middle, axis) => middle - extent[axis] / 2);
  const finest = Math.min(...AXES.map((axis) => Math.hypot(...affine.map((row) => row[axis]))));
  const [columns, rows] = [projection.across, projection.down].map(({ along }) =>
    isAligned(layer)
      ? shape[along] * Math.max(1, Math.floor(SMOOTH_SIDE / shape[along]))
      : clamp(Math.ceil(extent[along] / finest), SMOOTH_SIDE, MOST_OBLIQUE_SIDE),
  );
  return { ...projection.cover(low, extent), columns, rows };
}

/** Linearly interpolated values, and NaN outside the layer. A stored slice is never mixed with its neighbours. */
export function cutValues(layer, projection) {
  const raster = rasterOver(layer, projection);
  const [start, across, down] = walk(layer, projection, raster);
  if (isAligned(layer)) {
    start[projection.axis] = Math.round(start[projection.axis]);
    across[projection.axis] = down[projection.axis] = 0;
  }
  const lines = inMemoryOrder(
    projection,
    { count: raster.columns, step: across, stride: 1 },
    { count: raster.rows, step: down, stride: raster.columns },
  );
  return { raster, values: interpolate(layer, start, ...lines) };
}

function interpolate({ voxels, table, shape: [I, J, K] }, start, outer, { count, stride, step: [di, dj, dk] }) {
  const values = new Float64Array(outer.count * count);
  for (let line = 0; line < outer.count; line++) {
    const [i0, j0, k0] = start.map((first, axis) => first + line * outer.step[axis]);
    for (let done = 0, cell = line * outer.stride; done < count; done++, cell += stride) {
      const i = i0 + done * di,
        j = j0 + done * dj,
        k = k0 + done * dk;
      if (!(i >= -0.5 && i < I - 0.5 && j >= -0.5 && j < J - 0.5 && k >= -0.5 && k < K - 0.5)) {
        values[cell] = NaN;
        continue;
      }
      const u = (i + NO_WEIGHT) | 0,
        v = (j + NO_WEIGHT) | 0,
        w = (k + NO_WEIGHT) | 0;
      const a = i - u,
        b = j - v,
        c = k - w;
      const at = (u * J + v) * K + w;
      // A neighbour of no weight is not read: that saves most loads of a stored slice, and its NaN does not spread.
      const toI = a > NO_WEIGHT && u < I - 1 ? J * K : 0;
      const toJ = b > NO_WEIGHT && v < J - 1 ? K : 0;
      const toK = c > NO_WEIGHT && w < K - 1 ? 1 : 0;
      if (toI + toJ + toK === 0) {
        values[cell] = table[voxels[at]];
        continue;
      }
      const p = between(table[voxels[at]], table[voxels[at + toK]], c);
      const q = between(table[voxels[at + toJ]], table[voxels[at + toJ + toK]], c);
      const r = between(table[voxels[at + toI]], table[voxels[at + toI + toK]], c);
      const s = between(table[voxels[at + toI + toJ]], table[voxels[at + toI + toJ + toK]], c);
      values[cell] = between(between(p, q, b), between(r, s, b), a);
    }
  }
  return values;
}

const between = (from, to, share) => from + (to - from) * share;
