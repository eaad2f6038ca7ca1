// One run's tag at one step: three planes and a readout, or the reason why there are none.

import { sameSeries } from "./cases.js";
import { box, element, rounded, setOptions, setText, signed, text } from "./dom.js";
import { AXES } from "./geometry.js";
import { listen } from "./gestures.js";
import { Pane } from "./pane.js";
import { readout } from "./readout.js";
import { loadRecord, recordKey } from "./store.js";

const GONE = "TensorBoard no longer has this run and tag";

export class Card {
  constructor(page) {
    this.page = page;
    [this.runs, this.tags] = ["Run", "Tag"].map((ariaLabel) => element("select", { ariaLabel }));
    this.runs.onchange = () => page.choose(this, this.runs.value, this.tag);
    this.tags.onchange = () => page.choose(this, this.run, this.tags.value);
    [this.title, this.note, this.stepName] = ["case", "note muted", "step"].map((name) => text(name));
    [this.runName, this.tagName] = [text("chosen"), text("chosen")];
    this.panes = AXES.map((axis) => new Pane(axis, () => page.set({ largest: axis }), page.changed));
    this.panes.forEach((pane) => listen(pane, this, page.changed));
    this.planes = box("planes", ...this.panes.map((pane) => pane.node).reverse());
    this.message = Object.assign(box("message", "Loading…"), { role: "status" });
    this.readings = box("readout");
    // A dropdown cuts a long name short, so it lies unseen over text that can wrap.
    const field = (name, chosen, select) => box("field", text("muted", name), box("picker", chosen, select));
    const head = box(
      "head",
      field("Run", this.runName, this.runs),
      field("Tag", this.tagName, this.tags),
      box("names", this.title, this.note, this.stepName),
    );
    this.warning = Object.assign(box("notice"), { role: "status" });
    const stage = box("stage", this.planes, this.message);
    this.node = element("section", { className: "card" }, head, this.warning, stage, this.readings);
  }

  /** Takes the run and tag that are asked for or, if that run lacks the tag, its first. */
  choose(series, run, tag) {
    const own = series.filter((each) => each.run === run);
    Object.assign(this, { run, tag: (own.find((each) => each.tag === tag) ?? own[0])?.tag ?? tag });
    if (!sameSeries(this.shown, this)) this.show({});
    this.list(series);
  }

  /** Takes what TensorBoard holds now. A card keeps its run and tag, and what is on screen, even if they are gone. */
  list(series) {
    if (this.run === undefined) Object.assign(this, { run: series[0].run, tag: series[0].tag });
    const { run, tag, shown, record } = this;
    const listed = series.find((each) => sameSeries(each, this))?.steps ?? [];
    this.isGone = listed.length === 0;
    // TensorBoard drops steps as a run goes on. The one that the user has stopped at stays.
    const stays = this.isGone || this.page.step < Infinity;
    const isDropped = record && stays && !listed.some(({ step }) => step === shown.step);
    this.dropped = isDropped ? shown.step : undefined;
    this.steps = isDropped ? [...listed, shown].sort((a, b) => a.step - b.step) : listed;
    const tags = series.filter((each) => each.run === run).map((each) => each.tag);
    setOptions(this.runs, [...new Set([...series.map((each) => each.run), run])], run);
    setOptions(this.tags, [...new Set([...tags, tag])], tag);
  }

  show({ record, problem, shown }) {
    Object.assign(this, { record, problem, shown });
  }

  /** Shows the last record up to a step. One is loaded at a time, and an earlier step stays until it is there. */
  async goTo(step) {
    const point = this.steps.findLast((each) => each.step <= step);
    this.wanted = point && { run: this.run, tag: this.tag, ...point };
    if (this.loading && !sameSeries(this.loading.asked, this.wanted)) {
      this.loading.abort();
      this.loading = undefined;
    }
    if (!point) {
      const reason = this.steps.length > 0 ? `No step yet: this run starts at step ${this.steps[0].step}` : GONE;
      return this.show({ problem: new Error(`${reason}.`) });
    }
    const isShown = this.shown && recordKey(this.wanted) === recordKey(this.shown) && !this.problem?.mayPass;
    if (this.loading || isShown) return;
    const loading = (this.loading = new AbortController());
    this.node.ariaBusy = "true";
    let outcome;
    do {
      loading.asked = this.wanted;
      outcome = await loadRecord(loading.asked, loading.signal).then(
        (record) => ({ record }),
        (problem) => ({ problem }),
      );
      if (loading !== this.loading) return;
    } while (recordKey(loading.asked) !== recordKey(this.wanted));
    this.loading = undefined;
    this.show({ ...outcome, shown: loading.asked });
    this.page.adopt();
  }

  get image() {
    return this.record.images.find((layer) => layer.name === this.page.settings.image) ?? this.record.images[0];
  }

  get window() {
    return this.page.windows.get(this) ?? this.image.window;
  }

  get hidden() {
    return this.page.hidden.get(this) ?? [];
  }

  draw({ overlays, crosshair, largest }) {
    const { record, view } = this;
    this.node.ariaBusy = String(Boolean(this.loading));
    this.node.classList.toggle("blank", !record);
    setText(this.runName, this.run);
    setText(this.tagName, this.tag);
    setText(this.message, record ? "" : (this.problem?.message ?? "Loading…"));
    const title = record?.title ?? "";
    if (this.title.textContent !== title) {
      this.title.replaceChildren(...title.split(/(?<=\/)/).map((part) => text("", part)));
    }
    setText(this.stepName, this.shown ? `step ${this.shown.step}` : "");
    setText(this.note, record ? this.notes().join(" · ") : "");
    setText(this.warning, record ? this.caution() : "");
    if (!record) return this.readings.replaceChildren();

    const look = { image: this.image, window: this.window, overlays, hidden: this.hidden };
    for (const pane of this.panes) {
      pane.node.classList.toggle("largest", pane.axis === largest);
      pane.show(record, view, look, crosshair);
    }
    const hover = this.page.cards.find((card) => card.hover && card.view === view)?.hover;
    this.readings.replaceChildren(
      ...readout(record, this.image, hover?.pane.projection.toWorld(...hover.place) ?? view.point),
    );
  }

  /** Why the card does not show what the heading leads one to expect. */
  caution() {
    const [own, asked] = [this.wanted.step, this.page.shownStep];
    if (this.isGone) return `${GONE}. This is what it last held.`;
    return own === asked ? "" : `This is step ${own}. The run has no step ${asked}.`;
  }

  notes() {
    const { hidden } = this;
    const count = this.record.classes.filter(({ number }) => hidden.includes(number)).length;
    const other = this.page.cards.find((card) => card !== this && card.record);
    const [low, high] = this.window.map((end) => signed(rounded(end, 3)));
    return [
      ...this.record.notes,
      this.image.shrunk && `image shrunk to ${this.image.shape.join(" × ")}`,
      count > 0 && `${count} ${count === 1 ? "class" : "classes"} hidden`,
      !this.isGone && this.dropped === this.shown.step && "TensorBoard has dropped this step",
      other && other.view !== this.view && "not linked",
      other && String(other.window) !== String(this.window) && `window ${low} to ${high}`,
    ].filter(Boolean);
  }
}
