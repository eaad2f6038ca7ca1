// The cards, the step slider above them, and the settings that they share.

import { Card } from "./card.js";
import { box, element, setText, slider, text } from "./dom.js";
import { defaultOverlays } from "./overlay-controls.js";
import { sidebar } from "./sidebar.js";
import { View, boxKey } from "./view.js";

const STEP_KEYS = { "[": -1, "]": 1 };

export class Page {
  settings = { overlays: defaultOverlays(), crosshair: true, largest: 2, image: undefined };
  views = new Map();
  step = Infinity; // Follows the newest until the user goes back.
  steps = [];

  /** Draws once before the next frame, however many changes come first. */
  changed = () => {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = undefined;
      this.cards.forEach((card) => card.draw(this.settings));
      this.sidebar.update();
    });
  };

  constructor() {
    this.both = [new Card(this), new Card(this)];
    this.cards = this.both.slice(0, 1);
    this.sidebar = sidebar(this);
    this.slider = slider("Step", 0, 0, 1, (index) => this.stepTo(index));
    this.stepName = text("figure current");
    const compare = element("input", { type: "checkbox", onchange: () => this.compare(compare.checked) });
    const toggle = element("label", { className: "toggle" }, compare, "Side by side");
    this.deck = box("deck", this.cards[0].node);
    const bar = box("steps", text("muted", "Step"), this.stepName, this.slider, toggle);
    this.node = box("page", this.sidebar.node, element("main", {}, bar, this.deck));
    document.addEventListener("keydown", ({ key }) => {
      if (key in STEP_KEYS && this.steps.length) this.stepTo(Math.max(0, this.slider.valueAsNumber + STEP_KEYS[key]));
    });
  }

  setSeries(series) {
    this.series = series;
    this.cards.forEach((card) => card.choose(series, card.run, card.tag));
    this.load();
  }

  choose(card, run, tag) {
    card.choose(this.series, run, tag);
    this.load();
  }

  compare(wanted) {
    const [first, second] = this.both;
    this.cards = wanted ? this.both : [first];
    this.deck.replaceChildren(...this.cards.map((card) => card.node));
    const others = this.series.filter(({ run, tag }) => run !== first.run || tag !== first.tag);
    const { run, tag } = others.find((each) => each.tag === first.tag) ?? others[0] ?? first;
    this.choose(second, run, tag);
  }

  set(settings) {
    Object.assign(this.settings, settings);
    this.changed();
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

  /** Gives each card its view: one for a tag and a box, and the first card's wherever the boxes are equal. */
  adopt() {
    const [first] = this.cards;
    for (const card of this.cards.filter((each) => each.record)) {
      const linked = first.record && boxKey(first.record) === boxKey(card.record);
      const key = `${boxKey(card.record)} ${(linked ? first : card).shown.tag}`;
      if (!this.views.has(key)) this.views.set(key, new View(card.record));
      card.view = this.views.get(key);
    }
    this.changed();
  }
}
