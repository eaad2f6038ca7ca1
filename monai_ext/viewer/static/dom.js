// Elements from plain values. A string is always text, never markup.

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const box = (className, ...children) => element("div", { className }, ...children);
export const text = (className, ...children) => element("span", { className }, ...children);

export function button(label, title, onclick) {
  return element("button", { type: "button", title, onclick }, label);
}

export function slider(ariaLabel, min, max, step, onInput) {
  const input = element("input", { type: "range", ariaLabel, min, max, step });
  input.oninput = () => onInput(input.valueAsNumber);
  return input;
}

export function swatch(color) {
  const node = text("swatch");
  node.style.background = `rgb(${color.join()})`;
  return node;
}

/** Leaves an unchanged list alone, since replacing it would close it under the user's hand. */
export function setOptions(select, names, chosen) {
  const old = [...select.options].map((option) => option.value);
  if (old.length !== names.length || old.some((name, index) => name !== names[index])) {
    select.replaceChildren(...names.map((name) => new Option(name, name)));
  }
  select.value = chosen;
}

export function setText(node, value) {
  if (node.textContent !== value) node.textContent = value;
}

export const isTextField = (node) => ["search", "number"].includes(node.type);
export const signed = (number) => String(number).replace(/^-/, "−");
export const rounded = (number, digits = 4) => Number(number.toPrecision(digits));
