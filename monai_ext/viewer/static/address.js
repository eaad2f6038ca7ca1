// The view in TensorBoard's address, so that it outlives a reload and can be shared. Anyone may have written it.

import { clamp } from "./geometry.js";
import { MOST_ZOOM } from "./view.js";
import { isWindow } from "./windows.js";

const [TAB, KEY] = ["monai_volumes", "volumes="];
const WRITE_MILLISECONDS = 250; // Browsers limit how often the address may change.

const parts = () => parent.location.hash.slice(1).split("&");
const isPoint = (value) => Array.isArray(value) && value.length === 3 && value.every(Number.isFinite);

export class Address {
  constructor(page) {
    this.page = page;
    try {
      const stored = JSON.parse(decodeURIComponent(parts().find((part) => part.startsWith(KEY)).slice(KEY.length)));
      const cards = stored.cards.slice(0, 2).map((card) => ({ ...card, run: String(card.run), tag: String(card.tag) }));
      if (cards.length > 0) this.waiting = { ...stored, cards };
    } catch {
      // It holds no view, or a damaged one.
    }
  }

  /** What the address names that TensorBoard has not listed, which it may still do. */
  get missing() {
    const isListed = (card) => this.page.series.some(({ run, tag }) => run === card.run && tag === card.tag);
    const card = this.waiting?.cards.find((each) => !isListed(each));
    return card && `The address names “${card.tag}” of the run “${card.run}”, which TensorBoard has not loaded.`;
  }

  restore() {
    if (!this.waiting || this.missing) return;
    const { page, waiting } = this;
    const { cards, step, image, largest, hidden } = waiting;
    page.step = Number.isFinite(step) ? step : Infinity;
    page.set({
      image: typeof image === "string" ? image : undefined,
      largest: [0, 1, 2].includes(largest) ? largest : 2,
      hidden: Array.isArray(hidden) ? hidden.map(String) : [],
    });
    for (const [role, overlay] of Object.entries(page.settings.overlays)) {
      const [shown, style] = Array.isArray(waiting.overlays?.[role]) ? waiting.overlays[role] : [];
      if (Object.hasOwn(overlay.opacity, style)) Object.assign(overlay, { shown: Boolean(shown), style });
    }
    page.lay(cards.length);
    page.cards.forEach((card, at) => {
      card.choose(page.series, cards[at].run, cards[at].tag);
      card.restoring = cards[at];
    });
    this.waiting = undefined;
  }

  /** Gives a card its place and window, once its record is there. */
  settle(card) {
    const { run, tag, point, centre, zoom, window } = card.restoring ?? {};
    card.restoring = undefined;
    if (run !== card.run || tag !== card.tag) return;
    if (isPoint(point) && isPoint(centre) && Number.isFinite(zoom)) {
      Object.assign(card.view, { point, zoom: clamp(zoom, 1, MOST_ZOOM) }).centreOn(card.record, centre);
    }
    if (isWindow(window)) card.windows.set(card, window.map(Number));
  }

  writeSoon() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.write(), WRITE_MILLISECONDS);
  }

  write() {
    const [tab, ...others] = parts();
    const { cards, step, settings } = this.page;
    const isShown = tab === TAB || (tab === "" && innerWidth > 0);
    if (!isShown || this.waiting || cards.some((card) => card.restoring)) return;
    const short = (point) => point.map((value) => Number(value.toPrecision(7)));
    const place = ({ point, centre, zoom }) => ({ point: short(point), centre: short(centre), zoom });
    const state = {
      cards: cards.map((card) => ({
        run: card.run,
        tag: card.tag,
        ...(card.record && { ...place(card.view), window: card.windows.own(card) }),
      })),
      step,
      ...settings,
      overlays: Object.fromEntries(Object.entries(settings.overlays).map(([role, own]) => [role, [own.shown, own.style]])),
      crosshair: undefined,
    };
    const kept = others.filter((part) => !part.startsWith(KEY));
    const address = new URL(parent.location);
    address.hash = [TAB, ...kept, KEY + encodeURIComponent(JSON.stringify(state))].join("&");
    if (address.href !== parent.location.href) parent.history.replaceState(parent.history.state, "", address);
  }
}
