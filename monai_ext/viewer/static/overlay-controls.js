// A toggle, a style and an opacity for each overlay, and the key to its colours.

import { ERRORS } from "./colors.js";
import { box, button, element, rounded, signed, slider, swatch, text } from "./dom.js";
import { opacityOf } from "./paint.js";

const TITLES = { label: "Label", prediction: "Prediction", errors: "Errors", heatmap: "Heat map" };

export const defaultOverlays = () => ({
  label: { shown: true, style: "outline", opacity: { outline: 1, fill: 0.4 } },
  prediction: { shown: true, style: "fill", opacity: { outline: 1, fill: 0.4 } },
  errors: { shown: false, style: "fill", opacity: { fill: 0.85 } },
  heatmap: { shown: true, style: "fill", opacity: { fill: 0.8 } },
});

const offers = (record, role) => (role === "errors" ? record.label && record.prediction : record[role]);

export function overlayControl(role, overlays, changed) {
  const overlay = overlays[role];
  const set = (target, values) => {
    Object.assign(target, values);
    changed();
  };
  const toggle = element("input", { type: "checkbox", onchange: () => set(overlay, { shown: toggle.checked }) });
  const opacity = slider(`${TITLES[role]} opacity`, 0, 1, 0.05, (value) =>
    set(overlay.opacity, { [overlay.style]: value }),
  );
  const styles = "outline" in overlay.opacity ? ["outline", "fill"] : [];
  const buttons = styles.map((style) => button(style, `${TITLES[role]} as ${style}`, () => set(overlay, { style })));
  const heading = box(
    "row",
    element("label", { className: "toggle" }, toggle, TITLES[role]),
    box("choice", ...buttons),
  );
  const node = box("overlay", heading, opacity);

  function update(records) {
    const replaced = styles.length > 0 && overlays.errors.shown && records.every((record) => offers(record, "errors"));
    node.hidden = !records.some((record) => offers(record, role));
    node.classList.toggle("idle", replaced);
    toggle.checked = overlay.shown;
    opacity.value = opacityOf(overlay);
    opacity.disabled = !overlay.shown;
    buttons.forEach((each, at) => (each.ariaPressed = String(styles[at] === overlay.style)));
  }
  return { node, update };
}

/** The key to the heat maps and the errors. */
export function key(records, overlays) {
  const heats = records.filter((record) => record.heatmap && overlays.heatmap.shown).map(heatBar);
  const hasErrors = overlays.errors.shown && records.some((record) => offers(record, "errors"));
  return [...heats, ...(hasErrors ? Object.entries(ERRORS) : []).map(([name, color]) => box("", swatch(color), name))];
}

function heatBar({ heatColors, heatmap }) {
  const stops = Array.from({ length: 18 }, (_, at) => `rgb(${heatColors.slice(45 * at, 45 * at + 3).join()})`);
  const bar = box("bar");
  bar.style.background = `linear-gradient(to right, ${stops.join()})`;
  const [low, high] = heatmap.window.map((end) => text("muted", signed(rounded(end, 3))));
  return box("row", low, bar, high);
}
