// The cards, the step slider above them, and the settings that they share.

import { Address } from "./address.js";
import { Card } from "./card.js";
import { box, element, setText, slider, text } from "./dom.js";
import { defaultOverlays } from "./overlay-controls.js";
import { sidebar } from "./sidebar.js";
import { View, areLinked, boxKey } from "./view.js";
import { suits } from "./windows.js";

const STEP_KEYS = { "[": -1, "]": 1 };

export class Page {
  settings = { overlays: defaultOverlays(), crosshair: true, largest: 2, image: undefined, hidden: [] };
  views = new Map();
  step = Infinity; // Follows the newest until the user goes back.
  steps = [];

  /** Draws once before the next frame, however many changes come first. */
  changed = () => {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = undefined;
      this.cards.forEach((card) => card.draw(this.settings));
      this.sidebar.update();
      this.address.writeSoon();
    });
  };

  constructor() {
    this.both = [new Card(this), new Card(this)];
    this.cards = this.both.slice(0, 1);
    this.address = new Address(this);
    this.sidebar = sidebar(this);
    this.slider = slider("Step", 0, 0, 1, (index) => this.stepTo(index));
    this.stepName = text("figure current");
    this.comparing = element("input", { type: "checkbox", onchange: () => this.compare(this.comparing.checked) });
    const toggle = element("label", { className: "toggle" }, this.comparing, "Side by side");
    this.deck = box("deck", this.cards[0].node);
    const bar = box("steps", text("muted", "Step"), this.stepName, this.slider, toggle);
    this.node = box("page", this.sidebar.node, element("main", {}, bar, this.deck));
    document.addEventListener("keydown", ({ key, target }) => {
      const steps = key in STEP_KEYS && this.steps.length > 0 && target.type !== "search";
      if (steps) this.stepTo(Math.max(0, this.slider.valueAsNumber + STEP_KEYS[key]));
    });
  }

  setSeries(series) {
    this.series = series;
    this.address.restore();
    this.cards.forEach((card) => card.choose(series, card.run, card.tag));
    this.load();
  }

  choose(card, run, tag) {
    this.address.waiting = card.restoring = undefined;
    card.choose(this.series, run, tag);
    this.load();
  }

  lay(count) {
    this.cards = this.both.slice(0, count);
    this.comparing.checked = count > 1;
    this.deck.replaceChildren(...this.cards.map((card) => card.node));
  }

  compare(wanted) {
    const [first, second] = this.both;
    this.lay(wanted ? 2 : 1);
    second.windows.chosen = new Map(first.windows.chosen);
    const others = this.series.filter(({ run, tag }) => run !== first.run || tag !== first.tag);
    const { run, tag } = others.find((each) => each.tag === first.tag) ?? others[0] ?? first;
    this.choose(second, run, tag);
  }

  set(settings) {
    Object.assign(this.settings, settings);
    this.changed();
  }

  /** The cards that show a record, with the one that the pointer was last on first. */
  get filled() {
    return this.cards.filter((card) => card.record).sort((a, b) => (b === this.active) - (a === this.active));
  }

  /** Sets the window of `card`, and of any other whose values it suits. */
  setWindow(card, ends) {
    for (const each of this.filled) if (each === card || suits(each.image, ends)) each.windows.set(each, ends);
  }

  stepTo(index) {
    this.step = index < this.steps.length - 1 ? this.steps[index] : Infinity;
    this.load();
  }

  load() {
    this.steps = [...new Set(this.cards.flatMap((card) => card.steps.map(({ step }) => step)))].sort((a, b) => a - b);
    const index = Math.max(
      0,
      this.steps.findLastIndex((step) => step <= this.step),
    );
    Object.assign(this.slider, { max: this.steps.length - 1, value: index, disabled: this.steps.length < 2 });
    setText(this.stepName, String(this.steps[index]));
    this.cards.forEach((card) => card.goTo(this.steps[index]));
    this.adopt();
  }

  /** Gives each card its view: one for a tag and a box, and the first card's wherever the two are linked. */
  adopt() {
    const [first] = this.cards;
    for (const card of this.cards.filter((each) => each.record)) {
      const { record, tag } = first.record && areLinked(first.record, card.record) ? first : card;
      const key = `${record.convention === "stored"} ${boxKey(record)} ${tag}`;
      if (!this.views.has(key)) this.views.set(key, new View(record));
      card.view = this.views.get(key);
      this.address.settle(card);
    }
    this.changed();
  }
}
