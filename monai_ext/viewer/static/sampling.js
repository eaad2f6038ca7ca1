// What a layer holds on a raster: a rectangle of the pane, cut into columns and rows.

import { AXES, apply, clamp } from "./geometry.js";

const SMOOTH_SIDE = 256; // A coarser layer is interpolated to about this before it is coloured.
const MOST_OBLIQUE_SIDE = 512;

/** The code of the voxel that holds a point, or undefined outside the layer. */
export function codeAt(layer, point) {
  const [i, j, k] = apply(layer.toVoxel, point).map(Math.round);
  const [, rows, columns] = layer.shape;
  const inside = [i, j, k].every((index, axis) => index >= 0 && index < layer.shape[axis]);
  return inside ? layer.voxels[(i * rows + j) * columns + k] : undefined;
}

/** The voxel coordinates of the first cell's middle, and how they change by column and by row. */
function walk(layer, projection, { x, y, width, height, columns, rows }) {
  const middle = (column, row) =>
    apply(layer.toVoxel, projection.toWorld(x + ((column + 0.5) * width) / columns, y + ((row + 0.5) * height) / rows));
  const start = middle(0, 0);
  const step = (next) => AXES.map((axis) => next[axis] - start[axis]);
  return [start, step(middle(1, 0)), step(middle(0, 1))];
}

/** The class of the voxel under each cell, and 0 outside the layer. */
export function cutClasses(layer, projection, raster) {
  const [start, [di, dj, dk], down] = walk(layer, projection, raster);
  const { voxels, shape: [I, J, K] } = layer;
  const { columns, rows } = raster;
  const classes = new Uint16Array(columns * rows);
  for (let row = 0, at = 0; row < rows; row++) {
    let i = start[0] + row * down[0] + 0.5, j = start[1] + row * down[1] + 0.5, k = start[2] + row * down[2] + 0.5;
    for (let column = 0; column < columns; column++, at++, i += di, j += dj, k += dk) {
      if (i >= 0 && i < I && j >= 0 && j < J && k >= 0 && k < K) classes[at] = voxels[((i | 0) * J + (j | 0)) * K + (k | 0)];
    }
  }
  return classes;
}

const isAligned = ({ affine, shape }) =>
  AXES.every((row) => AXES.every((at) => row === at || Math.abs(affine[row][at] * shape[at] / affine[row][row]) < 0.01));

/** A raster over the whole layer, whose cells divide its voxels evenly unless it is oblique. */
function rasterOver(layer, projection) {
  const { affine, shape } = layer;
  const extent = affine.map((row) => AXES.reduce((sum, axis) => sum + Math.abs(row[axis]) * shape[axis], 0));
  const low = apply(affine, shape.map((side) => (side - 1) / 2)).map((middle, axis) => middle - extent[axis] / 2);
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
  return { raster, values: interpolate(layer, raster, start, across, down) };
}

function interpolate({ voxels, table, shape: [I, J, K] }, { columns, rows }, start, [di, dj, dk], down) {
  const values = new Float64Array(columns * rows).fill(NaN);
  // A neighbour of next to no weight is not read: that saves most loads, and keeps its NaN from spreading.
  const least = 1e-6;
  const line = (at, k) => (k > least ? table[voxels[at]] * (1 - k) + table[voxels[at + 1]] * k : table[voxels[at]]);
  const sheet = (at, j, k) => (j > least ? line(at, k) * (1 - j) + line(at + K, k) * j : line(at, k));
  const [nudge, half] = [least / 2, 0.5];
  for (let row = 0, cell = 0; row < rows; row++) {
    let i = start[0] + row * down[0] + nudge, j = start[1] + row * down[1] + nudge, k = start[2] + row * down[2] + nudge;
    for (let column = 0; column < columns; column++, cell++, i += di, j += dj, k += dk) {
      if (!(i >= -half && i < I - half && j >= -half && j < J - half && k >= -half && k < K - half)) continue;
      const u = i < 0 ? 0 : i > I - 1 ? I - 1 : i, v = j < 0 ? 0 : j > J - 1 ? J - 1 : j, w = k < 0 ? 0 : k > K - 1 ? K - 1 : k;
      const at = ((u | 0) * J + (v | 0)) * K + (w | 0);
      const a = u - (u | 0), b = v - (v | 0), c = w - (w | 0);
      values[cell] = a > least ? sheet(at, b, c) * (1 - a) + sheet(at + J * K, b, c) * a : sheet(at, b, c);
    }
  }
  return values;
}
