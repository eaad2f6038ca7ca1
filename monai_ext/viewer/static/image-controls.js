// The channel, the window, the zoom and the crosshair.

import { box, button, element, rounded, setOptions, setText, slider, text } from "./dom.js";
import { MOST_ZOOM } from "./view.js";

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

export function imageControls(page) {
  const act = (change) => {
    // The first card goes last, so that it decides a view that both share.
    for (const card of page.cards.toReversed()) if (card.record) change(card);
    page.changed();
  };
  const channels = element("select", { ariaLabel: "Channel", onchange: () => page.set({ image: channels.value }) });
  const presets = element("select", { ariaLabel: "Window" });
  presets.onchange = () =>
    act(({ view, image }) => {
      if (presets.value === LOGGED) view.windows.delete(image.name);
      else if (presets.value !== CUSTOM) view.setWindow(image, CT_WINDOWS[presets.value]);
    });
  const ends = ["Black", "White"].map((ariaLabel) => element("input", { type: "number", step: "any", ariaLabel }));
  const typed = () =>
    act(({ view, image }) =>
      view.setWindow(
        image,
        ends.map((end) => end.valueAsNumber),
      ),
    );
  ends.forEach((end) => Object.assign(end, { onchange: typed, onblur: page.changed }));
  const zoom = slider("Zoom", 0, Math.log2(MOST_ZOOM), 0.05, (power) =>
    act(({ view, record }) => view.zoomTo(record, 2 ** power)),
  );
  const factor = text("figure factor");
  const crosshair = element("input", { type: "checkbox", checked: page.settings.crosshair });
  crosshair.onchange = () => page.set({ crosshair: crosshair.checked });
  const toError = button("Largest error", "Move the planes into the largest error", () =>
    act(({ view, record }) => view.jumpTo(record, record.largest_error)),
  );
  const reset = button("Reset view", "Undo scrolling, zoom and window", () =>
    act(({ view, record }) => view.reset(record)),
  );
  const channelRow = row("Channel", channels);
  const toggle = element("label", { className: "toggle" }, crosshair, "Crosshair");
  const rows = [channelRow, row("Window", presets), row("Range", ...ends), row("Zoom", zoom, factor), toggle];

  function update({ record, view, image }) {
    const window = view.windowOf(image);
    channelRow.hidden = record.images.length < 2;
    setOptions(
      channels,
      record.images.map((layer) => layer.name),
      image.name,
    );
    const named = Object.keys(CT_WINDOWS).find((name) => same(CT_WINDOWS[name], window));
    const chosen = view.windows.has(image.name) ? (named ?? CUSTOM) : LOGGED;
    setOptions(presets, [LOGGED, ...Object.keys(CT_WINDOWS), ...(chosen === CUSTOM ? [CUSTOM] : [])], chosen);
    ends.forEach((end, at) => end === document.activeElement || (end.value = rounded(window[at])));
    zoom.value = Math.log2(view.zoom);
    setText(factor, `${view.zoom.toFixed(1)}×`);
    toError.hidden = !(record.label && record.prediction);
  }
  return { node: box("controls", ...rows, box("row actions", toError, reset)), update };
}
