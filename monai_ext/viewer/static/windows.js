// Which values are black and white. A card keeps its own, since two runs may scale their scans differently.

const [NARROWEST, WIDEST] = [1 / 40, 10]; // As multiples of the window that was logged.

export const isWindow = (ends) => Array.isArray(ends) && ends[0] < ends[1] && Number.isFinite(ends[1] - ends[0]);

/** Whether the window is on the scale of the image's values. */
export function suits(image, [low, high]) {
  const share = (high - low) / (image.window[1] - image.window[0]);
  return share >= NARROWEST && share <= WIDEST && low < image.values.at(-1) && high > image.values[0];
}

export class Windows {
  chosen = new Map(); // By channel, with the run and tag that each was chosen for.

  /** The user's window for this run and tag, or one from another that suits it too. */
  own({ run, tag, image }) {
    const found = this.chosen.get(image.name);
    return found && ((found.run === run && found.tag === tag) || suits(image, found.ends)) ? found.ends : undefined;
  }

  set({ run, tag, image }, ends) {
    if (isWindow(ends)) this.chosen.set(image.name, { run, tag, ends });
  }
}
