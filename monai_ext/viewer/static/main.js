// TensorBoard calls `render` in the tab's frame.

import { box, element, setText } from "./dom.js";
import { Page } from "./page.js";
import { listSeries } from "./store.js";

const POLL_MILLISECONDS = 5000;
const WITH_ENGINE = `from monai_ext.handlers import TensorBoardVolumeHandler

TensorBoardVolumeHandler(log_dir="runs/first").attach(evaluator)`;
const IN_ANY_LOOP = `from monai_ext.visualize import add_volume

add_volume(writer, "val/case", image, step, label=label, prediction=prediction)`;

export function render() {
  document.head.append(element("link", { rel: "stylesheet", href: new URL("style.css", import.meta.url) }));
  followTheme();
  const [page, empty, alert] = [new Page(), howToLog(), Object.assign(box("alert"), { role: "alert" })];
  page.node.hidden = empty.hidden = true;
  document.body.append(page.node, empty, alert);

  async function poll() {
    try {
      const series = await listSeries();
      if (series.length > 0 || page.series) page.setSeries(series);
      page.node.hidden = !page.series;
      empty.hidden = !page.node.hidden;
      setText(alert, "");
    } catch (error) {
      setText(alert, error.message);
    }
    // A hidden browser tab gets no frames, and so asks for nothing.
    setTimeout(() => requestAnimationFrame(poll), POLL_MILLISECONDS);
  }
  poll();
}

function followTheme() {
  const host = parent.document.body;
  const copy = () => document.documentElement.classList.toggle("dark", host.classList.contains("dark-mode"));
  new MutationObserver(copy).observe(host, { attributeFilter: ["class"] });
  copy();
}

function howToLog() {
  return box(
    "empty",
    element("h1", {}, "No volumes yet"),
    element("p", {}, "Attach the handler to an ignite or MONAI evaluator, as monitor() does for you:"),
    element("pre", {}, WITH_ENGINE),
    element("p", {}, "Or log a case from any loop:"),
    element("pre", {}, IN_ANY_LOOP),
    element("p", {}, "TensorBoard keeps 10 steps of each tag. For more, start it with:"),
    element("pre", {}, "tensorboard --logdir runs --samples_per_plugin monai_volumes=100"),
  );
}
