"""Keep our names out of MONAI's search for a bundle's short ``_target_``.

That search reads ``dir()`` of every loaded module whose name starts with "monai", so it would meet each drop-in
twice and warn, and what a bundle builds would depend on what had been imported. Dotted targets do not use it.
"""

import sys
from typing import Any, TypeVar

T = TypeVar("T")

REFERENCES = "__local_refs"  # In an expression, ``@name`` reads this dict of all that the bundle has built.


def hide_from_bundles(component: T) -> T:
    """Leave the classes and functions of the component's module out of that module's ``dir()``, if it is ours."""
    name = getattr(component, "__module__", "")
    if name.startswith("monai_ext."):
        members: dict[str, Any] = vars(sys.modules[name])
        members["__dir__"] = lambda: [key for key, value in members.items() if not callable(value)]
    return component
