// The channel, the window, the zoom and the crosshair.

import { box, button, element, rounded, setOptions, setText, slider, text } from "./dom.js";
import { codeAt } from "./sampling.js";
import { MOST_ZOOM } from "./view.js";
import { isWindow, suits } from "./windows.js";

// The Hounsfield units that are black and white.
const CT_WINDOWS = {
  abdomen: [-160, 240],
  bone: [-500, 1300],
  brain: [0, 80],
  liver: [-45, 105],
  lung: [-1350, 150],
  mediastinum: [-125, 225],
};
const [LOGGED, CUSTOM] = ["as logged", "custom"];

const row = (name, ...controls) => element("label", { className: "row" }, text("muted name", name), ...controls);
const same = (a, b) => a[0] === b[0] && a[1] === b[1];

/** A record names a point in its largest error or, if it has none, one at which its masks agree. */
const hasError = ({ label, prediction, largest_error: point }) =>
  label && prediction && (codeAt(label, point) ?? 0) !== (codeAt(prediction, point) ?? 0);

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
    if (presets.value === LOGGED) act(({ windows, image }) => windows.chosen.delete(image.name));
    else if (ends) setWindow(ends, (page.active = page.filled.find(({ image }) => suits(image, ends))));
  };
  const ends = ["Black", "White"].map((ariaLabel) => element("input", { type: "number", step: "any", ariaLabel }));
  const typed = () => ends.map((end) => end.valueAsNumber);
  for (const end of ends) {
    end.oninput = () => end.classList.add("typing");
    end.onchange = () => {
      end.classList.remove("typing");
      setWindow(typed());
    };
    end.onblur = page.changed;
  }
  const zoom = slider("Zoom", 0, Math.log2(MOST_ZOOM), 0.05, (power) =>
    act(({ view, record }) => view.zoomTo(record, 2 ** power)),
  );
  const factor = text("figure factor");
  const crosshair = element("input", { type: "checkbox", checked: page.settings.crosshair });
  crosshair.onchange = () => page.set({ crosshair: crosshair.checked });
  const toError = button("Largest error", "Move the planes into the largest error", () =>
    act(({ view, record }) => hasError(record) && view.jumpTo(record, record.largest_error)),
  );
  const reset = button("Reset view", "Undo scrolling, zoom and window", () =>
    act(({ view, record, windows }) => {
      view.reset(record);
      windows.chosen.clear();
    }),
  );
  const channelRow = row("Channel", channels);
  const toggle = element("label", { className: "toggle" }, crosshair, "Crosshair");
  const rows = [channelRow, row("Window", presets), row("Range", ...ends), row("Zoom", zoom, factor), toggle];

  function update(card) {
    const { record, view, image, window } = card;
    channelRow.hidden = record.images.length < 2;
    setOptions(
      channels,
      record.images.map((layer) => layer.name),
      image.name,
    );
    const named = Object.keys(CT_WINDOWS).find((name) => same(CT_WINDOWS[name], window));
    const chosen = card.windows.own(card) ? (named ?? CUSTOM) : LOGGED;
    setOptions(presets, [LOGGED, ...Object.keys(CT_WINDOWS), ...(chosen === CUSTOM ? [CUSTOM] : [])], chosen);
    // Between typing one end and the other, the two may be the wrong way round.
    if (!ends.includes(document.activeElement)) ends.forEach((end, at) => (end.value = rounded(window[at])));
    ends.forEach((end) => (end.ariaInvalid = String(!isWindow(typed()))));
    zoom.value = Math.log2(view.zoom);
    setText(factor, `${view.zoom.toFixed(1)}×`);
    toError.hidden = !page.filled.some((each) => each.record.label && each.record.prediction);
    toError.disabled = !page.filled.some((each) => hasError(each.record));
    setText(toError, toError.disabled ? "No error" : "Largest error");
  }
  return { node: box("controls", ...rows, box("row actions", toError, reset)), update };
}
