// Planes through a record's box. Points are in RAS millimetres, and an affine is the top three rows of its matrix.

export const AXES = [0, 1, 2];
const DOWN_AND_ACROSS = [
  [2, 1],
  [2, 0],
  [1, 0],
];
const STORED_DOWN_AND_ACROSS = [
  [1, 2],
  [0, 2],
  [0, 1],
];

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
export const apply = (affine, [x, y, z]) => affine.map((row) => row[0] * x + row[1] * y + row[2] * z + row[3]);

export function inverse(affine) {
  const at = (row, column) => affine[row % 3][column % 3];
  const cofactor = (r, c) => at(r + 1, c + 1) * at(r + 2, c + 2) - at(r + 1, c + 2) * at(r + 2, c + 1);
  const determinant = AXES.reduce((sum, column) => sum + at(0, column) * cofactor(0, column), 0);
  return AXES.map((row) => {
    const linear = AXES.map((column) => cofactor(column, row) / determinant);
    return [...linear, -AXES.reduce((sum, column) => sum + linear[column] * affine[column][3], 0)];
  });
}

/** The world axis that runs down the plane across `axis` and the one that runs to the right, each with its sign. */
export function directions({ convention }, axis) {
  const stored = convention === "stored";
  const [down, across] = (stored ? STORED_DOWN_AND_ACROSS : DOWN_AND_ACROSS)[axis].map((along) => ({
    along,
    sign: stored || (along === 0 && convention === "neurological") ? 1 : -1,
  }));
  return { down, across };
}

/** The patient's directions at the top, bottom, left and right. */
export function edgeLetters(record, axis) {
  const { down, across } = directions(record, axis);
  return [down, across].flatMap(({ along, sign }) => {
    const ends = [...["LR", "PA", "IS"][along]];
    return sign > 0 ? ends : ends.reverse();
  });
}

export const thickness = (record, axis) => record.extent[axis] / record.slices[axis];

export function sliceAt(record, axis, position) {
  return clamp(Math.floor((position - record.low[axis]) / thickness(record, axis)), 0, record.slices[axis] - 1);
}

export function sliceMiddle(record, axis, index) {
  return record.low[axis] + (clamp(index, 0, record.slices[axis] - 1) + 0.5) * thickness(record, axis);
}

/** Where a plane lies on a pane of so many CSS pixels. */
export class Projection {
  constructor(record, view, axis, width, height) {
    const { down, across } = directions(record, axis);
    const fit = Math.min(width / record.extent[across.along], height / record.extent[down.along]);
    Object.assign(this, { axis, down, across, width, height, zoom: view.zoom, scale: 0.92 * fit * view.zoom });
    this.centre = view.centre.with(axis, view.point[axis]);
  }

  toWorld(x, y) {
    const point = [...this.centre];
    point[this.across.along] += (this.across.sign * (x - this.width / 2)) / this.scale;
    point[this.down.along] += (this.down.sign * (y - this.height / 2)) / this.scale;
    return point;
  }

  toScreen(point) {
    const offset = ({ along, sign }) => sign * (point[along] - this.centre[along]) * this.scale;
    return [this.width / 2 + offset(this.across), this.height / 2 + offset(this.down)];
  }

  /** The rectangle that a box of the world covers. */
  cover(low, extent) {
    const [x0, y0] = this.toScreen(low);
    const [x1, y1] = this.toScreen(AXES.map((axis) => low[axis] + extent[axis]));
    return { x: Math.min(x0, x1), y: Math.min(y0, y1), width: Math.abs(x1 - x0), height: Math.abs(y1 - y0) };
  }
}
