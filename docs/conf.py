"""Sphinx's settings. The manual builds offline, and writes only into the build folder."""

import sys
import warnings
from importlib.metadata import version as installed_version
from pathlib import Path

sys.dont_write_bytecode = True
_DOCS = Path(__file__).parent
sys.path[:0] = [str(_DOCS), str(_DOCS.parent)]  # For _ext, and for the list of public names in tests/public.py.
warnings.filterwarnings("ignore", category=FutureWarning, module="monai")

project = "monai_ext"
release = installed_version("monai-ext")

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "_ext.api",
    "_ext.catalogue",
    "_ext.command_line",
    "_ext.coordinates",
    "_ext.gallery",
    "_ext.speed_chart",
]

myst_enable_extensions = ["attrs_block"]
myst_heading_anchors = 3
smartquotes_action = "D"  # Dashes only, since docstrings quote values that a reader will copy.
default_role = "py:obj"

add_module_names = False
autodoc_inherit_docstrings = False
autodoc_typehints = "none"  # Aliases such as ArrayLike expand to several lines.
napoleon_use_ivar = True
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

pygments_dark_style = "github-dark"
html_theme = "furo"
html_title = f"monai_ext {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_copy_source = False
html_show_copyright = False
html_theme_options = {
    "light_css_variables": {"color-brand-primary": "#00679f", "color-brand-content": "#00679f"},
    "dark_css_variables": {"color-brand-primary": "#56b4e9", "color-brand-content": "#56b4e9"},
}
for _colors in html_theme_options.values():
    _colors["color-brand-visited"] = _colors["color-api-name"] = _colors["color-brand-content"]
