// The classes of the cards' records: search them, hide one, show one alone, or jump to one.

import { box, button, element, swatch, text } from "./dom.js";
import { heartOf } from "./places.js";
import { classTitle } from "./readout.js";

const MOST_LISTED = 300;
const CONTROLS = 3; // Of each class.
const MOVES = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -CONTROLS, ArrowDown: CONTROLS };

/** Two cards may give one number to different classes, so a class goes by its title. */
const numberIn = ({ record }, title) => record.classes.find((each) => classTitle(each) === title)?.number;

export function classList(page) {
  let classes = [];
  const search = element("input", { type: "search", ariaLabel: "Search classes", placeholder: "Search" });
  const all = button("Show all", "Show every class", () => hide(() => []));
  const list = Object.assign(box("legend"), { role: "group", ariaLabel: "Classes. Move among them with the arrow keys." });
  const controls = () => [...list.querySelectorAll("input, button")];
  search.oninput = fill;

  // The whole list is one stop of the Tab key.
  const stopAt = (chosen) => controls().forEach((control) => (control.tabIndex = control === chosen ? 0 : -1));
  list.addEventListener("focusin", ({ target }) => stopAt(target));
  list.onkeydown = (event) => {
    if (!(event.key in MOVES)) return;
    event.preventDefault();
    controls()[controls().indexOf(event.target) + MOVES[event.key]]?.focus();
  };

  /** `numbersOf` gives those to hide in a card. */
  function hide(numbersOf) {
    for (const [card, numbers] of page.filled.map((each) => [each, numbersOf(each)])) page.hidden.set(card, numbers);
    page.changed();
  }

  function mark() {
    const states = page.filled.map(({ record, hidden }) =>
      Object.fromEntries(record.classes.map((each) => [classTitle(each), !hidden.includes(each.number)])),
    );
    for (const input of list.querySelectorAll("input")) {
      const shown = states.map((state) => state[input.value]);
      input.checked = !shown.includes(false);
      input.indeterminate = shown.includes(false) && shown.includes(true);
    }
    all.disabled = !states.some((state) => Object.values(state).includes(false));
  }

  function entry({ color, title }) {
    const without = (card, numbers = card.hidden) => numbers.filter((each) => each !== numberIn(card, title));
    const withIt = (card) => [...without(card), numberIn(card, title)].filter(Boolean);
    const shown = element("input", { type: "checkbox", value: title, ariaLabel: `Show ${title}` });
    shown.onchange = () => hide(shown.checked ? without : withIt);
    const jump = button(title, `Go to ${title}`, () => {
      for (const card of page.filled.toReversed()) {
        const point = heartOf(card.record, numberIn(card, title));
        if (point) card.view.jumpTo(card.record, point);
      }
      hide(without);
    });
    const every = ({ record }) => record.classes.slice(1).map((each) => each.number);
    const alone = button("", `Show only ${title}`, () => hide((card) => without(card, every(card))));
    Object.assign(alone, { className: "alone", ariaLabel: alone.title });
    return box("entry", shown, swatch(color), jump, alone);
  }

  function fill() {
    const wanted = (name) => name.toLowerCase().replaceAll("_", " ").trim();
    const found = classes.filter(({ title }) => wanted(title).includes(wanted(search.value)));
    const more = found.length > MOST_LISTED ? [text("muted", `and ${found.length - MOST_LISTED} more`)] : [];
    list.replaceChildren(...found.slice(0, MOST_LISTED).map(entry), ...more);
    stopAt(controls()[0]);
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
