// Where the user is looking in a case. It outlives a change of step, and two cards of one case share it.

import { AXES, clamp, sliceAt, sliceMiddle } from "./geometry.js";

export const MOST_ZOOM = 16;

/** Equal for records that fill the same part of the world. */
export const boxKey = (record) => [...record.low, ...record.extent].map((value) => Math.round(value * 1e3)).join();

/** Whether one position can serve both: their boxes mostly overlap in the world or, with no affine, are equal. */
export function areLinked(one, other) {
  if (one.convention === "stored" || other.convention === "stored") {
    return one.convention === other.convention && boxKey(one) === boxKey(other);
  }
  const shared = (axis) =>
    Math.min(one.low[axis] + one.extent[axis], other.low[axis] + other.extent[axis]) -
    Math.max(one.low[axis], other.low[axis]);
  return AXES.every((axis) => shared(axis) > Math.max(one.extent[axis], other.extent[axis]) / 2);
}

export class View {
  constructor(record) {
    this.reset(record);
  }

  reset(record) {
    this.point = [...record.start];
    this.centre = AXES.map((axis) => record.low[axis] + record.extent[axis] / 2);
    this.zoom = 1;
  }

  scroll(record, axis, slices) {
    this.point[axis] = sliceMiddle(record, axis, sliceAt(record, axis, this.point[axis]) + slices);
  }

  /** Moves the other two planes to the slices that hold a point of the plane across `fixed`. */
  pointAt(record, point, fixed) {
    const snapped = AXES.map((axis) => sliceMiddle(record, axis, sliceAt(record, axis, point[axis])));
    this.point = snapped.with(fixed, this.point[fixed]);
  }

  jumpTo(record, point) {
    this.point = [...point];
    if (this.zoom > 1) this.centreOn(record, point);
  }

  /** The anchor stays where it is on the screen, except that zooming all the way out centres the box. */
  zoomTo(record, zoom, anchor = this.point) {
    const old = this.zoom;
    this.zoom = clamp(zoom, 1, MOST_ZOOM);
    this.centreOn(
      record,
      AXES.map((axis) => anchor[axis] + ((this.centre[axis] - anchor[axis]) * old) / this.zoom),
    );
  }

  centreOn(record, point) {
    this.centre = AXES.map((axis) => {
      const margin = record.extent[axis] / (2 * this.zoom);
      return clamp(point[axis], record.low[axis] + margin, record.low[axis] + record.extent[axis] - margin);
    });
  }
}
