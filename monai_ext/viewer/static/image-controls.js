// The channel, the window, the zoom and the crosshair.

import { box, button, element, rounded, setOptions, setText, signed, slider, text } from "./dom.js";
import { hasError, largestError } from "./places.js";
import { MOST_ZOOM } from "./view.js";
import { isWindow } from "./windows.js";

// The Hounsfield units that are black and white.
const CT_WINDOWS = {
  abdomen: [-160, 240],
  bone: [-500, 1300],
  brain: [0, 80],
  liver: [-45, 105],
  lung: [-1350, 150],
  mediastinum: [-125, 225],
};
const [LOGGED, CUSTOM] = ["default", "custom"];

const row = (name, ...controls) => element("label", { className: "row" }, text("muted name", name), ...controls);
const same = (a, b) => a[0] === b[0] && a[1] === b[1];

/** A scan that was scaled or standardised spans less than the narrowest window for CT. */
const takesPresets = ({ image }) => image.values.at(-1) - image.values[0] >= CT_WINDOWS.brain[1];

export function imageControls(page) {
  const act = (change) => {
    // The active card goes last, so that it decides a view that both share.
    page.filled.toReversed().forEach(change);
    page.changed();
  };
  const setWindow = (ends, card = page.filled[0]) => {
    if (card) page.setWindow(card, ends);
    page.changed();
  };
  const channels = element("select", { ariaLabel: "Channel", onchange: () => page.set({ image: channels.value }) });
  const presets = element("select", { ariaLabel: "Window" });
  presets.onchange = () => {
    const ends = CT_WINDOWS[presets.value];
    if (presets.value === LOGGED) act((card) => page.windows.set(card, undefined));
    else if (ends) setWindow(ends, (page.active = page.filled.find(takesPresets)));
  };
  const hint = box("hint muted");
  const ends = ["Black", "White"].map((ariaLabel) => element("input", { type: "number", step: "any", ariaLabel }));
  const typed = () => ends.map((end) => end.valueAsNumber);
  for (const end of ends) {
    end.onchange = () => setWindow(typed());
    end.onkeyup = ({ key }) => key === "Enter" && end.blur(); // The keys go back to the planes.
    end.onblur = page.changed;
  }
  const zoom = slider("Zoom", 0, Math.log2(MOST_ZOOM), 0.05, (power) =>
    act(({ view, record }) => view.zoomTo(record, 2 ** power)),
  );
  const factor = text("figure factor");
  const crosshair = element("input", { type: "checkbox" });
  crosshair.onchange = () => page.set({ crosshair: crosshair.checked });
  const flawless = new WeakMap(); // By record, the hidden classes without which it was found to have no error.
  const toError = button("Largest error", "Move the planes into the largest error of the classes that are shown", () =>
    act(({ view, record, hidden }) => {
      const point = largestError(record, hidden);
      if (point) view.jumpTo(record, point);
      else flawless.set(record, String(hidden));
    }),
  );
  const reset = button("Reset view", "Undo scrolling, zoom and window", () =>
    act((card) => {
      card.view.reset(card.record);
      for (const image of card.record.images) page.windows.set(card, undefined, image);
    }),
  );
  const channelRow = row("Channel", channels);
  const toggle = element("label", { className: "toggle" }, crosshair, "Crosshair");
  const rows = [channelRow, row("Window", presets), hint, row("Range", ...ends), row("Zoom", zoom, factor), toggle];

  function update(card) {
    const { record, view, image, window } = card;
    channelRow.hidden = record.images.length < 2;
    setOptions(
      channels,
      record.images.map((layer) => layer.name),
      image.name,
    );
    const named = Object.keys(CT_WINDOWS).find((name) => same(CT_WINDOWS[name], window));
    const chosen = page.windows.get(card) ? (named ?? CUSTOM) : LOGGED;
    setOptions(presets, [LOGGED, ...Object.keys(CT_WINDOWS), ...(chosen === CUSTOM ? [CUSTOM] : [])], chosen);
    const [least, most] = [image.values[0], image.values.at(-1)].map((value) => signed(rounded(value, 3)));
    hint.hidden = page.filled.some(takesPresets);
    setText(hint, `The windows for CT need Hounsfield units. These values run from ${least} to ${most}.`);
    for (const option of presets.options) option.disabled = !hint.hidden && option.value in CT_WINDOWS;
    crosshair.checked = page.settings.crosshair;
    // Between typing one end and the other, the two may be the wrong way round.
    if (!ends.includes(document.activeElement)) ends.forEach((end, at) => (end.value = rounded(window[at])));
    ends.forEach((end) => (end.ariaInvalid = String(!isWindow(typed()))));
    zoom.value = Math.log2(view.zoom);
    setText(factor, `${view.zoom.toFixed(1)}×`);
    toError.hidden = !page.filled.some((each) => each.record.label && each.record.prediction);
    const flawed = page.filled.filter((each) => hasError(each.record));
    toError.disabled = flawed.every((each) => flawless.get(each.record) === String(each.hidden));
    setText(toError, flawed.length === 0 ? "No error" : toError.disabled ? "None in these" : "Largest error");
  }
  return { node: box("controls", ...rows, box("row actions", toError, reset)), update };
}
