// The classes of the cards' records: search them, hide one, show one alone, or jump to one.

import { box, button, element, swatch, text } from "./dom.js";
import { apply } from "./geometry.js";
import { classTitle } from "./readout.js";

const MOST_LISTED = 300;

export function classList(page) {
  let classes = [];
  const search = element("input", { type: "search", ariaLabel: "Search classes", placeholder: "Search" });
  const all = button("Show all", "Show every class", () => hide([]));
  const list = box("legend");
  search.oninput = fill;

  function hide(hidden) {
    page.set({ hidden });
    mark();
  }

  function mark() {
    const { hidden } = page.settings;
    for (const input of list.querySelectorAll("input")) input.checked = !hidden.includes(input.value);
    all.disabled = hidden.length === 0;
  }

  function entry({ number, color, title }) {
    const without = (numbers) => numbers.filter((each) => each !== number);
    const shown = element("input", { type: "checkbox", value: number, ariaLabel: `Show ${title}` });
    shown.onchange = () => hide([...without(page.settings.hidden), ...(shown.checked ? [] : [number])]);
    const jump = button(title, `Go to ${title}`, () => {
      for (const { record, view } of page.filled.toReversed()) {
        const point = heartOf(record, number);
        if (point) view.jumpTo(record, point);
      }
      hide(without(page.settings.hidden));
    });
    const alone = button("", `Show only ${title}`, () => hide(without(classes.map((each) => each.number))));
    Object.assign(alone, { className: "alone", ariaLabel: alone.title });
    return box("entry", shown, swatch(color), jump, alone);
  }

  function fill() {
    const wanted = (name) => name.toLowerCase().replaceAll("_", " ").trim();
    const found = classes.filter(({ title }) => wanted(title).includes(wanted(search.value)));
    const more = found.length > MOST_LISTED ? [text("muted", `and ${found.length - MOST_LISTED} more`)] : [];
    list.replaceChildren(...found.slice(0, MOST_LISTED).map(entry), ...more);
    mark();
  }

  /** Returns how many classes there are. An unchanged list is left alone, or it would lose the focus. */
  function update(records) {
    const entries = records.flatMap((record) => record.classes.slice(1)).map((each) => [classTitle(each), each]);
    const now = [...new Map(entries)].map(([title, each]) => ({ ...each, title })).sort((a, b) => a.number - b.number);
    if (JSON.stringify(now) !== JSON.stringify(classes)) {
      classes = now;
      fill();
    }
    mark();
    return classes.length;
  }
  return { node: box("controls", box("row", search, all), list), update };
}

/** The class's voxel that is nearest to its centre, in the label or else the prediction. */
function heartOf(record, number) {
  const row = record.classes.findIndex((each) => each.number === number);
  for (const layer of [record.label, record.prediction].filter(Boolean)) {
    let [x, y, z, count] = [0, 0, 0, 0];
    visit(layer, row, (i, j, k) => ((x += i), (y += j), (z += k), count++));
    if (count === 0) continue;
    let [best, least] = [undefined, Infinity];
    visit(layer, row, (i, j, k) => {
      const distance = (i - x / count) ** 2 + (j - y / count) ** 2 + (k - z / count) ** 2;
      if (distance < least) [best, least] = [[i, j, k], distance];
    });
    return apply(layer.affine, best);
  }
  return undefined;
}

function visit({ voxels, offsets: [byI, byJ, byK], shape: [I, J, K] }, row, found) {
  for (let i = 0; i < I; i++) {
    for (let j = 0; j < J; j++) {
      const start = byI[i] + byJ[j];
      for (let k = 0; k < K; k++) if (voxels[start + byK[k]] === row) found(i, j, k);
    }
  }
}
