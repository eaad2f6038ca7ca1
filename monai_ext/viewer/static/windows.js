// Which values are black and white. A window goes only to images on the scale that it was chosen for.

import { Choices, isCt, sameCase, sameSeries } from "./cases.js";

const [NARROWEST, WIDEST] = [1 / 40, 10]; // As multiples of the window that was logged.

export const isWindow = (ends) => Array.isArray(ends) && ends[0] < ends[1] && Number.isFinite(ends[1] - ends[0]);

/** Whether the window is on the scale of the image's values. */
function suits(image, [low, high]) {
  const share = (high - low) / (image.window[1] - image.window[0]);
  return share >= NARROWEST && share <= WIDEST && low < image.values.at(-1) && high > image.values[0];
}

/** Whether a window that is set on one image can serve another that stands beside it. */
export const serves = (ends, from, to) => isCt(from) === isCt(to) && suits(to, ends);

export class Windows extends Choices {
  constructor() {
    super((choice, own, { image }) => {
      if (choice.channel !== image.name || choice.isCt !== isCt(image)) return false;
      if (sameSeries(choice, own) && sameCase(choice, own)) return true;
      const isAkin = choice.isCt || sameSeries(choice, own) || sameCase(choice, own);
      return isAkin && (choice.value === undefined || suits(image, choice.value));
    });
  }

  /** With no `ends`, the card goes back to the window that was logged. */
  set(card, ends, image = card.image) {
    if (ends === undefined || isWindow(ends)) super.set(card, ends, { channel: image.name, isCt: isCt(image) });
  }
}
