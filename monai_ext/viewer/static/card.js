// One run's tag at one step: three planes and a readout, or the reason why there are none.

import { box, element, setOptions, setText, text } from "./dom.js";
import { AXES } from "./geometry.js";
import { listen } from "./gestures.js";
import { Pane } from "./pane.js";
import { readout } from "./readout.js";
import { loadRecord, recordKey } from "./store.js";

export class Card {
  constructor(page) {
    this.page = page;
    [this.runs, this.tags] = ["Run", "Tag"].map((ariaLabel) => element("select", { ariaLabel }));
    this.runs.onchange = () => page.choose(this, this.runs.value, this.tag);
    this.tags.onchange = () => page.choose(this, this.run, this.tags.value);
    [this.title, this.note, this.stepName] = ["case", "note muted", "step"].map((name) => text(name));
    this.panes = AXES.map((axis) => new Pane(axis, () => page.set({ largest: axis }), page.changed));
    this.panes.forEach((pane) => listen(pane, this, page.changed));
    this.planes = box("planes", ...this.panes.map((pane) => pane.node).reverse());
    this.message = Object.assign(box("message", "Loading…"), { role: "status" });
    this.readings = box("readout");
    const field = (name, select) => element("label", {}, text("muted", name), select);
    const head = box(
      "head",
      field("Run", this.runs),
      field("Tag", this.tags),
      box("names", this.title, this.note),
      this.stepName,
    );
    this.node = element("section", { className: "card" }, head, box("stage", this.planes, this.message), this.readings);
  }

  /** Takes the run and tag that are asked for or, where there is none such, the first that there is. */
  choose(series, run, tag) {
    const runs = [...new Set(series.map((each) => each.run))];
    this.run = runs.includes(run) ? run : runs[0];
    const own = series.filter((each) => each.run === this.run);
    ({ tag: this.tag, steps: this.steps } = own.find((each) => each.tag === tag) ?? own[0]);
    setOptions(this.runs, runs, this.run);
    setOptions(
      this.tags,
      own.map((each) => each.tag),
      this.tag,
    );
  }

  /** Shows the last record up to a step. One is loaded at a time, and the old one stays until it is there. */
  async goTo(step) {
    const point = this.steps.findLast((each) => each.step <= step) ?? this.steps[0];
    this.wanted = { run: this.run, tag: this.tag, ...point };
    const isShown = this.shown && recordKey(this.wanted) === recordKey(this.shown) && !this.problem?.mayPass;
    if (this.loading || isShown) return;
    this.loading = true;
    this.node.ariaBusy = "true";
    let [record, problem, asked] = [];
    do {
      asked = this.wanted;
      [record, problem] = await loadRecord(asked).then(
        (loaded) => [loaded],
        (error) => [undefined, error],
      );
    } while (recordKey(asked) !== recordKey(this.wanted));
    Object.assign(this, { record, problem, shown: asked, loading: false });
    this.page.adopt();
  }

  get image() {
    return this.record.images.find((layer) => layer.name === this.page.settings.image) ?? this.record.images[0];
  }

  draw({ overlays, crosshair, largest }) {
    const { record, view } = this;
    this.node.ariaBusy = String(Boolean(this.loading));
    this.node.classList.toggle("blank", !record);
    setText(this.message, record ? "" : (this.problem?.message ?? "Loading…"));
    setText(this.title, (this.title.title = record?.name ?? ""));
    setText(this.stepName, this.shown ? `step ${this.shown.step}` : "");
    setText(this.note, record && this.image.shrunk ? `image shrunk to ${this.image.shape.join(" × ")}` : "");
    if (!record) return this.readings.replaceChildren();

    const look = { image: this.image, window: view.windowOf(this.image), overlays };
    for (const pane of this.panes) {
      pane.node.classList.toggle("largest", pane.axis === largest);
      pane.show(record, view, look, crosshair);
    }
    const hover = this.page.cards.find((card) => card.hover && card.view === view)?.hover;
    this.readings.replaceChildren(
      ...readout(record, this.image, hover?.pane.projection.toWorld(...hover.place) ?? view.point),
    );
  }
}
