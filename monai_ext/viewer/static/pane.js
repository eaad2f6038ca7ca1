// One plane. The crosshair and the lettering are elements above the canvas, so moving them repaints nothing.

import { box, button, element, setText, signed, text } from "./dom.js";
import { Projection, edgeLetters, sliceAt, thickness } from "./geometry.js";
import { paintPlane } from "./paint.js";

const NAMES = ["Sagittal", "Coronal", "Axial"];

export function coordinate(record, axis, position) {
  return signed(Number(position.toFixed(thickness(record, axis) < 0.1 ? 3 : 1)) + 0);
}

export class Pane {
  constructor(axis, onEnlarge, onResize) {
    this.axis = axis;
    this.canvas = element("canvas");
    this.lines = [box("line upright"), box("line level")];
    this.letters = ["top", "bottom", "left", "right"].map((side) => text(`letter ${side}`));
    [this.caption, this.counter, this.ruler] = ["caption", "counter", "ruler"].map((name) => text(name));
    const enlarge = button("⤢", "Enlarge this plane", () => {
      this.node.focus(); // The button is about to vanish.
      onEnlarge();
    });
    Object.assign(enlarge, { className: "enlarge", ariaLabel: enlarge.title });
    this.node = box(
      "pane",
      this.canvas,
      ...this.lines,
      ...this.letters,
      this.caption,
      this.counter,
      this.ruler,
      enlarge,
    );
    Object.assign(this.node, { tabIndex: 0, role: "group" });
    this.node.dataset.axis = axis;
    this.size = [0, 0];
    new ResizeObserver(([{ contentRect }]) => {
      this.size = [contentRect.width, contentRect.height];
      onResize();
    }).observe(this.node);
  }

  show(record, view, look, crosshair) {
    if (this.size.includes(0)) return;
    const projection = (this.projection = new Projection(record, view, this.axis, ...this.size));
    const state = JSON.stringify([projection, devicePixelRatio, look.window, look.overlays, look.hidden]);
    if (state !== this.painted?.state || look.image !== this.painted.image) {
      const [width, height] = this.size.map((side) => Math.round(side * devicePixelRatio));
      if (this.canvas.width !== width || this.canvas.height !== height) Object.assign(this.canvas, { width, height });
      paintPlane(this.canvas, projection, record, look);
      this.painted = { state, image: look.image };
      this.annotate(record, view.point[this.axis]);
    }
    const [x, y] = projection.toScreen(view.point).map(Math.floor);
    this.lines.forEach((line, at) => {
      line.hidden = !crosshair;
      line.dataset.axis = [projection.across, projection.down][at].along;
      line.style.translate = `${x}px ${y}px`;
    });
  }

  annotate(record, position) {
    const { axis } = this;
    const slice = sliceAt(record, axis, position);
    const place = `${NAMES[axis]}\n${"xyz"[axis]} = ${coordinate(record, axis, position)} mm`;
    setText(
      this.caption,
      record.anatomical ? place : record.convention === "stored" ? `Axis ${axis}, slice ${slice}` : "",
    );
    // With no affine, slices count from 0, as the array's indices do.
    const count = record.slices[axis];
    setText(this.counter, record.convention === "stored" ? `${slice} / 0–${count - 1}` : `${slice + 1} / ${count}`);
    this.node.ariaLabel = record.anatomical ? `${NAMES[axis]} plane` : `Plane across axis ${axis}`;
    edgeLetters(record, axis).forEach((letter, side) => setText(this.letters[side], record.anatomical ? letter : ""));

    const longest = this.size[0] / 5 / this.projection.scale;
    const power = 10 ** Math.floor(Math.log10(longest));
    const length = power * ([5, 2].find((multiple) => multiple * power <= longest) ?? 1);
    this.ruler.hidden = !record.anatomical;
    this.ruler.style.width = `${length * this.projection.scale}px`;
    setText(this.ruler, `${Number(length.toPrecision(1))} mm`);
  }
}
