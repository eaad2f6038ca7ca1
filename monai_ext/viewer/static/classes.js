// Labels, predictions and errors as pixels of the pane, so that a border is sharp and in its place at any zoom.
// Visiting every pixel is too slow for a large pane. Pixels that show one voxel form a cell, and cells are visited.

import { ERRORS, over, pixel } from "./colors.js";
import { isAligned, walk } from "./sampling.js";
import { scratch } from "./scratch.js";

const MOST_OBLIQUE_CELLS = 120_000;
const lendPixels = scratch(Int32Array);

/** A rectangle of whole pixels, cut at the offsets `xs` and `ys` wherever one of the layers enters another voxel. */
export class Cells {
  constructor(layers, projection, raster) {
    Object.assign(this, { projection, raster });
    const side = Math.ceil(Math.sqrt((raster.columns * raster.rows) / MOST_OBLIQUE_CELLS));
    const borders = (length, direction, { along }) => {
      const changes = layers.map((layer) => {
        if (!isAligned(layer)) return (at) => at % side === 0;
        const steps = walk(layer, projection, raster);
        const voxel = (at) => Math.round(steps[0][along] + at * steps[direction][along]);
        return (at) => voxel(at) !== voxel(at - 1);
      });
      const isBorder = (at) => at === 0 || at === length || changes.some((change) => change(at));
      return Int32Array.from({ length: length + 1 }, (_, at) => at).filter(isBorder);
    };
    this.xs = borders(raster.columns, 1, projection.across);
    this.ys = borders(raster.rows, 2, projection.down);
    this.colors = new Int32Array((this.xs.length - 1) * (this.ys.length - 1));
  }

  /** The code of the voxel under each cell's first pixel, and 0 outside the layer. */
  cut(layer) {
    const { xs, ys } = this;
    const [start, [di, dj, dk], down] = walk(layer, this.projection, this.raster);
    const { voxels } = layer;
    const [I, J, K] = layer.shape;
    const [byI, byJ, byK] = layer.offsets;
    const classes = new Uint16Array(this.colors.length);
    for (let row = 0, cell = 0; row < ys.length - 1; row++) {
      const [i0, j0, k0] = start.map((first, axis) => first + ys[row] * down[axis] + 0.5);
      for (let column = 0; column < xs.length - 1; column++, cell++) {
        const i = i0 + xs[column] * di,
          j = j0 + xs[column] * dj,
          k = k0 + xs[column] * dk;
        const inside = i >= 0 && i < I && j >= 0 && j < J && k >= 0 && k < K;
        if (inside) classes[cell] = voxels[byI[i | 0] + byJ[j | 0] + byK[k | 0]];
      }
    }
    return classes;
  }

  /** The class on top fills a cell. */
  fill(cut, members, shades) {
    const { colors } = this;
    const tops = Int32Array.from(members, (rows) => shades[rows.at(-1)] ?? 0);
    for (let cell = 0; cell < cut.length; cell++) if (cut[cell]) colors[cell] = over(tops[cut[cell]], colors[cell]);
  }

  /** A cell that lacks a class is missed, one with a class too many is extra, and one that does both is wrong. */
  fillErrors(truth, predicted, members, opacity) {
    const { colors } = this;
    const [missed, extra, wrong] = Object.values(ERRORS).map((color) => pixel(color, opacity));
    for (let cell = 0; cell < truth.length; cell++) {
      if (truth[cell] === predicted[cell]) continue;
      const lacks = onlyIn(members[truth[cell]], members[predicted[cell]]);
      const adds = onlyIn(members[predicted[cell]], members[truth[cell]]);
      colors[cell] = lacks && adds ? wrong : lacks ? missed : adds ? extra : 0;
    }
  }

  /** The fills as pixels, which last until the next call. */
  spread() {
    const { xs, ys, colors } = this;
    const { columns, rows } = this.raster;
    const pixels = lendPixels(columns * rows);
    for (let row = 0, cell = 0; row < ys.length - 1; row++) {
      const first = ys[row] * columns;
      for (let column = 0; column < xs.length - 1; column++, cell++) {
        for (let x = xs[column]; x < xs[column + 1]; x++) pixels[first + x] = colors[cell];
      }
      for (let y = ys[row] + 1; y < ys[row + 1]; y++) pixels.copyWithin(y * columns, first, first + columns);
    }
    return pixels;
  }

  /** Draws each class just inside its border, so that touching classes both show. */
  outline(pixels, cut, members, shades, width) {
    const { xs, ys } = this;
    const [columns, rows, stride] = [xs.length - 1, ys.length - 1, this.raster.columns];
    const ending = (own, next) => (own === next ? 0 : onlyIn(members[own], members[next]));
    for (let row = 0, cell = 0; row < rows; row++) {
      for (let column = 0; column < columns; column++, cell++) {
        const own = cut[cell];
        if (own === 0) continue;
        const left = ending(own, column === 0 ? 0 : cut[cell - 1]);
        const right = ending(own, column === columns - 1 ? 0 : cut[cell + 1]);
        const top = ending(own, row === 0 ? 0 : cut[cell - columns]);
        const bottom = ending(own, row === rows - 1 ? 0 : cut[cell + columns]);
        if (left + right + top + bottom === 0) continue;
        for (let y = ys[row]; y < ys[row + 1]; y++) {
          const level = (y < ys[row] + width && top) || (y >= ys[row + 1] - width && bottom);
          for (let x = xs[column]; x < xs[column + 1]; x++) {
            const ends = level || (x < xs[column] + width && left) || (x >= xs[column + 1] - width && right);
            if (ends) pixels[y * stride + x] = over(shades[ends], pixels[y * stride + x]);
          }
        }
      }
    }
  }
}

/** The top class of one voxel that another lacks, or 0. */
function onlyIn(own, other) {
  for (let at = own.length - 1; at >= 0; at--) if (!other.includes(own[at])) return own[at];
  return 0;
}

/** By a mask's code, the rows of its classes that are not hidden. */
export function shownMembers({ classes, members }, hidden) {
  const numbers = new Set(hidden);
  return numbers.size > 0 ? members.map((rows) => rows.filter((row) => !numbers.has(classes[row].number))) : members;
}
