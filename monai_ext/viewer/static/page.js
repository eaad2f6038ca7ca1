// The cards, the step slider above them, and the settings that they share.

import { Address } from "./address.js";
import { Card } from "./card.js";
import { hiddenClasses, identity, sameCase } from "./cases.js";
import { box, element, isTextField, setText, slider, text } from "./dom.js";
import { defaultOverlays } from "./overlay-controls.js";
import { sidebar } from "./sidebar.js";
import { View, areLinked, boxKey } from "./view.js";
import { Windows, serves } from "./windows.js";

const STEP_KEYS = { "[": -1, "]": 1 };

export class Page {
  settings = { overlays: defaultOverlays(), crosshair: true, largest: 2, image: undefined };
  hidden = hiddenClasses();
  windows = new Windows();
  views = [];
  step = Infinity; // Follows the newest until the user goes back.
  steps = [];

  /** Draws once before the next frame, however many changes come first. */
  changed = () => {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = undefined;
      if (!this.series) return;
      this.cards.forEach((card) => card.draw(this.settings));
      this.sidebar.update();
      this.nameStep();
      this.address.writeSoon();
    });
  };

  constructor() {
    this.both = [new Card(this), new Card(this)];
    this.cards = this.both.slice(0, 1);
    this.address = new Address(this);
    this.sidebar = sidebar(this);
    this.slider = slider("Step", 0, 0, 1, (index) => this.stepTo(index));
    [this.stepWord, this.stepName] = [text("muted"), text("figure current")];
    this.comparing = element("input", { type: "checkbox", onchange: () => this.compare(this.comparing.checked) });
    const toggle = element("label", { className: "toggle" }, this.comparing, "Side by side");
    this.deck = box("deck", this.cards[0].node);
    const bar = box("steps", this.stepWord, this.stepName, this.slider, toggle);
    this.notice = Object.assign(box("notice"), { role: "status" });
    this.node = box("page", this.sidebar.node, element("main", {}, this.notice, bar, this.deck));
    document.addEventListener("keydown", ({ key, target }) => {
      const steps = key in STEP_KEYS && this.steps.length > 0 && !isTextField(target);
      if (steps) this.stepTo(Math.max(0, this.slider.valueAsNumber + STEP_KEYS[key]));
    });
  }

  setSeries(series) {
    this.series = series;
    this.address.restore();
    this.cards.forEach((card) => card.list(series));
    this.load();
  }

  choose(card, run, tag) {
    this.address.forget();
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
    const others = this.filled.filter((each) => each !== card && serves(ends, card.image, each.image));
    for (const each of [...others, card]) this.windows.set(each, ends);
  }

  stepTo(index) {
    this.address.forget();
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
    this.shownStep = this.steps[index];
    this.cards.forEach((card) => card.goTo(this.shownStep));
    this.adopt();
  }

  /** The heading names each card's step, where a run lacks the slider's. */
  nameStep() {
    const steps = [...new Set(this.cards.map((card) => card.wanted?.step ?? this.shownStep))];
    setText(this.stepWord, steps.length > 1 ? "Steps" : "Step");
    setText(this.stepName, steps.join(" and "));
    setText(this.notice, this.address.missing);
  }

  /** Gives each card its view: one for a tag, a box and a case, and the first card's wherever the two are linked. */
  adopt() {
    const [first] = this.cards;
    for (const card of this.cards.filter((each) => each.record)) {
      const leader = first.record && areLinked(first.record, card.record) ? first : card;
      const own = identity(leader);
      const isOwn = ({ owner }) => owner.tag === own.tag && boxKey(owner) === boxKey(own) && sameCase(owner, own);
      if (!this.views.some(isOwn)) this.views.push({ owner: own, view: new View(leader.record) });
      card.view = this.views.find(isOwn).view;
      this.address.settle(card);
    }
    this.changed();
  }
}
