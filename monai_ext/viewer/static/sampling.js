// What a layer holds on a raster: a rectangle of the pane, cut into columns and rows.

import { AXES, apply, clamp } from "./geometry.js";
import { scratch } from "./scratch.js";

const SMOOTH_SIDE = 256; // A coarser layer is interpolated to about this before it is coloured.
const MOST_OBLIQUE_SIDE = 512;
const NO_WEIGHT = 1e-6;
const lendValues = scratch(Float64Array);

/** The code of the voxel that holds a point, or undefined outside the layer. */
export function codeAt(layer, point) {
  const [i, j, k] = apply(layer.toVoxel, point).map(Math.round);
  const [byI, byJ, byK] = layer.offsets;
  const inside = [i, j, k].every((index, axis) => index >= 0 && index < layer.shape[axis]);
  return inside ? layer.voxels[byI[i] + byJ[j] + byK[k]] : undefined;
}

/** The voxel coordinates of the first cell's middle, and how they change by column and by row. */
export function walk(layer, projection, { x, y, width, height, columns, rows }) {
  const middle = (column, row) =>
    apply(layer.toVoxel, projection.toWorld(x + ((column + 0.5) * width) / columns, y + ((row + 0.5) * height) / rows));
  const start = middle(0, 0);
  const step = (next) => AXES.map((axis) => next[axis] - start[axis]);
  return [start, step(middle(1, 0)), step(middle(0, 1))];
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

/**
 * Linearly interpolated values, and NaN outside the layer, which last until the next call.
 * A stored slice is never mixed with its neighbours.
 */
export function cutValues(layer, projection) {
  const raster = rasterOver(layer, projection);
  const [start, across, down] = walk(layer, projection, raster);
  if (isAligned(layer)) {
    start[projection.axis] = Math.round(start[projection.axis]);
    across[projection.axis] = down[projection.axis] = 0;
  }
  return { raster, values: interpolate(layer, raster, start, across, down) };
}

function interpolate({ voxels, offsets: [byI, byJ, byK], table, shape: [I, J, K] }, raster, start, across, down) {
  const { columns, rows } = raster;
  const [di, dj, dk] = across;
  const values = lendValues(columns * rows);
  for (let row = 0, cell = 0; row < rows; row++) {
    const [i0, j0, k0] = start.map((first, axis) => first + row * down[axis]);
    for (let column = 0; column < columns; column++, cell++) {
      const i = i0 + column * di,
        j = j0 + column * dj,
        k = k0 + column * dk;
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
      // A neighbour of no weight is not read: that saves most loads of a stored slice, and its NaN does not spread.
      const u0 = byI[u],
        v0 = byJ[v],
        w0 = byK[w];
      const u1 = a > NO_WEIGHT && u < I - 1 ? byI[u + 1] : u0;
      const v1 = b > NO_WEIGHT && v < J - 1 ? byJ[v + 1] : v0;
      const w1 = c > NO_WEIGHT && w < K - 1 ? byK[w + 1] : w0;
      if (u1 === u0 && v1 === v0 && w1 === w0) {
        values[cell] = table[voxels[u0 + v0 + w0]];
        continue;
      }
      const p = between(table[voxels[u0 + v0 + w0]], table[voxels[u0 + v0 + w1]], c);
      const q = between(table[voxels[u0 + v1 + w0]], table[voxels[u0 + v1 + w1]], c);
      const r = between(table[voxels[u1 + v0 + w0]], table[voxels[u1 + v0 + w1]], c);
      const s = between(table[voxels[u1 + v1 + w0]], table[voxels[u1 + v1 + w1]], c);
      values[cell] = between(between(p, q, b), between(r, s, b), a);
    }
  }
  return values;
}

const between = (from, to, share) => from + (to - from) * share;
