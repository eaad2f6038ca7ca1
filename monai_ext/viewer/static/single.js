// The page of `monai-ext view`: one case, with no runs or steps.

import { Page } from "./page.js";

const dark = matchMedia("(prefers-color-scheme: dark)");
(dark.onchange = () => document.documentElement.classList.toggle("dark", dark.matches))();

const page = new Page();
document.body.append(page.node);
page.setSeries([{ run: "", tag: "", steps: [{ step: 0 }] }]);
