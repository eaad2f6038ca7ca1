// What the user chose for one case, and which other cards that choice may reach.

import { areLinked } from "./view.js";

const AIR = -900;

/** Hounsfield units mean the same in every scan. No other scale does, whatever its range. */
export const isCt = (image) => image.values[0] <= AIR;

/** What tells a card's case from another, without its voxels, which may leave the memory. */
export function identity({ run, tag, record: { name, labelSum, convention, low, extent, images } }) {
  return { run, tag, name, labelSum, convention, low, extent, hasCt: images.some(isCt) };
}

export const sameSeries = (one, other) => one?.run === other?.run && one?.tag === other?.tag;

/** Patients may share a grid, as in an atlas's space, and one case's name may change with the step. */
export function sameCase(one, other) {
  const sameName = one.name === other.name && (one.name !== "" || one.tag === other.tag);
  return areLinked(one, other) && (sameName || (one.labelSum !== undefined && one.labelSum === other.labelSum));
}

const MOST_CHOICES = 200;

/** Values that each belong to the card that they were chosen on. The latest that applies counts. */
export class Choices {
  made = [];

  /** `applies(choice, own, card)` tells whether a choice holds for a card with the identity `own`. */
  constructor(applies) {
    this.applies = applies;
  }

  get(card) {
    const own = identity(card);
    return this.made.findLast((choice) => this.applies(choice, own, card))?.value;
  }

  set(card, value, more = {}) {
    const choice = { ...identity(card), ...more };
    const key = JSON.stringify(choice);
    this.made = [...this.made.filter((each) => each.key !== key).slice(1 - MOST_CHOICES), { ...choice, key, value }];
  }
}

/** The numbers of the hidden classes. Class 1 of another data set is another class. */
export const hiddenClasses = () =>
  new Choices((choice, own) => choice.hasCt === own.hasCt && (sameSeries(choice, own) || sameCase(choice, own)));
