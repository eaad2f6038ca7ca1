// The view in the page's address, so that it outlives a reload and can be shared. Anyone may have written it.

import { clamp } from "./geometry.js";
import { MOST_ZOOM } from "./view.js";
import { isWindow } from "./windows.js";

const [TAB, KEY] = ["monai_volumes", "volumes="];
const WRITE_MILLISECONDS = 250; // Browsers limit how often the address may change.

const parts = (address = parent.location) => address.hash.slice(1).split("&");
const viewIn = (address) => parts(address).find((part) => part.startsWith(KEY));
const isPoint = (value) => Array.isArray(value) && value.length === 3 && value.every(Number.isFinite);
const isText = (value) => typeof value === "string";
const listOf = (value) => (Array.isArray(value) ? value : []);

export class Address {
  constructor(page) {
    this.page = page;
    this.read(viewIn());
    // A link that is pasted into the open tab changes only the hash, so nothing reloads.
    const listening = new AbortController();
    parent.addEventListener("hashchange", ({ newURL }) => this.follow(viewIn(new URL(newURL))), listening);
    addEventListener("pagehide", ({ persisted }) => persisted || listening.abort());
  }

  read(text) {
    this.text = text;
    try {
      const stored = JSON.parse(decodeURIComponent(text.slice(KEY.length)));
      const cards = stored.cards.slice(0, 2).filter(({ run, tag }) => isText(run) && isText(tag));
      if (cards.length > 0) this.waiting = { ...stored, cards };
    } catch {
      // It holds no view, or a damaged one.
    }
  }

  follow(text) {
    if (!text || text === this.text) return;
    this.read(text);
    if (this.page.series) this.page.setSeries(this.page.series);
  }

  /** The user has gone elsewhere. */
  forget() {
    this.waiting = this.step = undefined;
    this.page.both.forEach((card) => (card.restoring = undefined));
  }

  get unlisted() {
    const isListed = (card) => this.page.series.some(({ run, tag }) => run === card.run && tag === card.tag);
    return this.waiting?.cards.find((each) => !isListed(each));
  }

  /** What the address names that TensorBoard has not listed, which it may still do. */
  get missing() {
    const { unlisted, step, page } = this;
    if (unlisted) {
      return `The address names “${unlisted.tag}” of the run “${unlisted.run}”, which TensorBoard has not loaded.`;
    }
    if (step === undefined || page.steps.includes(step)) return "";
    return `The address names step ${step}, which TensorBoard does not hold. This is step ${page.shownStep}.`;
  }

  restore() {
    if (!this.waiting || this.unlisted) return;
    const { page, waiting } = this;
    const { cards, step, image, largest, crosshair, hidden } = waiting;
    page.set({
      image: isText(image) ? image : undefined,
      largest: [0, 1, 2].includes(largest) ? largest : 2,
      crosshair: crosshair !== false,
    });
    for (const [role, overlay] of Object.entries(page.settings.overlays)) {
      const [shown, style, opacity] = listOf(waiting.overlays?.[role]);
      if (!Object.hasOwn(overlay.opacity, style)) continue;
      Object.assign(overlay, { shown: Boolean(shown), style });
      if (Number.isFinite(opacity)) overlay.opacity[style] = clamp(opacity, 0, 1);
    }
    page.lay(cards.length);
    page.cards.forEach((card, at) => {
      card.choose(page.series, cards[at].run, cards[at].tag);
      card.restoring = { hidden, ...cards[at] };
    });
    const newest = Math.max(...page.cards.map((card) => card.steps.at(-1).step));
    this.step = Number.isFinite(step) && step !== newest ? step : undefined;
    page.step = this.step ?? Infinity;
    this.waiting = undefined;
  }

  /** Gives a card its place, window and classes, once the record that it waits for is there. */
  settle(card) {
    if (!card.restoring || card.loading) return;
    const { step, point, centre, zoom, window, hidden } = card.restoring;
    card.restoring = undefined;
    const isSameStep = (step ?? card.shown.step) === card.shown.step; // Another may show another patient.
    if (isSameStep && isPoint(point) && isPoint(centre) && Number.isFinite(zoom)) {
      Object.assign(card.view, { point, zoom: clamp(zoom, 1, MOST_ZOOM) }).centreOn(card.record, centre);
    }
    this.page.windows.set(card, isSameStep && isWindow(window) ? window.map(Number) : undefined);
    this.page.hidden.set(card, listOf(hidden).map(String));
  }

  writeSoon() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.write(), WRITE_MILLISECONDS);
  }

  write() {
    this.follow(viewIn()); // The event of a link that was pasted just now may still be to come.
    const [tab, ...others] = parts();
    const { cards, shownStep, settings, windows } = this.page;
    const isShown = tab === TAB || (tab === "" && innerWidth > 0);
    const isSettled = !this.waiting && cards.every((card) => card.run !== undefined && !card.restoring);
    if (!isShown || !isSettled || this.missing) return;
    const short = (point) => point.map((value) => Number(value.toPrecision(7)));
    const look = (card) => {
      const { point, centre, zoom } = card.view;
      const { shown, hidden } = card;
      return { step: shown.step, point: short(point), centre: short(centre), zoom, window: windows.get(card), hidden };
    };
    const overlays = Object.entries(settings.overlays).map(([role, { shown, style, opacity }]) => [
      role,
      [shown, style, opacity[style]],
    ]);
    const state = {
      cards: cards.map((card) => ({ run: card.run, tag: card.tag, ...(card.record && look(card)) })),
      step: shownStep,
      ...settings,
      overlays: Object.fromEntries(overlays),
    };
    this.text = KEY + encodeURIComponent(JSON.stringify(state));
    const address = new URL(parent.location);
    address.hash = [TAB, ...others.filter((part) => !part.startsWith(KEY)), this.text].join("&");
    if (address.href !== parent.location.href) parent.history.replaceState(parent.history.state, "", address);
  }
}
