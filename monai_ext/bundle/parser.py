"""A bundle's config to objects, with our classes wherever it names MONAI's.

The swap is made as each item is built, when merging, overrides and macros are done. The config itself stays as written,
so MONAI's checks of it, and any copy that is saved, see the bundle's own text.
"""

import re
from collections.abc import Sequence
from pydoc import locate
from types import ModuleType
from typing import Any

import monai.bundle
from monai.bundle import ConfigComponent, ConfigExpression, ConfigItem, ReferenceResolver

from monai_ext._monai.fall_through import ours_for

_IMPORTS_MONAI = re.compile(r"\$(from|import)\s+monai\b")


class ConfigParser(monai.bundle.ConfigParser):
    """Parse a bundle's config, and build our class wherever a target, an expression or an import names MONAI's.

    >>> parser = ConfigParser({"flip": {"_target_": "Flipd", "keys": "image"}})
    >>> import monai_ext
    >>> type(parser.get_parsed_content("flip")) is monai_ext.transforms.Flipd
    True
    """

    def __init__(
        self,
        config: Any = None,
        excludes: Sequence[str] | str | None = None,
        globals: dict[str, Any] | bool | None = None,
    ) -> None:
        super().__init__(config, excludes, globals)
        self.globals |= {name: ours_for(value) for name, value in self.globals.items() if isinstance(value, ModuleType)}
        self.ref_resolver = _Resolver()


class _Resolver(ReferenceResolver):
    def add_item(self, item: ConfigItem) -> None:
        if type(item) is ConfigComponent:
            item = _Component(item.config, item.id, item.locator)
        elif type(item) is ConfigExpression and _IMPORTS_MONAI.match(item.config):
            item = _Import(item.config, item.id, item.globals)
        super().add_item(item)


class _Component(ConfigComponent):
    def resolve_module_name(self) -> Any:
        path = super().resolve_module_name()  # A short name has become a dotted one.
        theirs = locate(path) if isinstance(path, str) and path.startswith("monai.") else None
        ours = ours_for(theirs)
        # Still a path, because MONAI quotes it when the arguments are wrong.
        return path if ours is theirs else f"{ours.__module__}.{ours.__qualname__}"


class _Import(ConfigExpression):
    def evaluate(self, globals: dict | None = None, locals: dict | None = None) -> Any:
        theirs = super().evaluate(globals, locals)  # It binds a name in the globals that all expressions share.
        ours = ours_for(theirs)
        self.globals |= {name: ours for name, value in self.globals.items() if value is theirs}
        return ours
