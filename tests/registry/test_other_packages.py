"""Components that installed packages add through entry points."""

import pytest

from monai_ext import cli, registry
from monai_ext.errors import InputError

SOURCE = """
from monai.transforms import MapTransform
from monai_ext.registry import register
@register
class {}(MapTransform):
    def __call__(self, data): return data
"""


@pytest.fixture
def install(tmp_path, as_pip_would):
    def install(package, source):
        (tmp_path / f"{package}.py").write_text(source)
        as_pip_would(tmp_path, package, "1.0", "monai_ext.components", {package: package})

    return install


def listed(capsys, *words):
    with pytest.raises(SystemExit) as end:
        cli.main(["list", *words])
    assert end.value.code == 0
    return capsys.readouterr().out


def test_a_class_with_no_constructor_or_docstring_of_its_own(install, capsys):
    install("lab", SOURCE.format("Stilled"))
    assert ["Stilled", "(from", "lab)"] in [line.split() for line in listed(capsys).splitlines()]
    assert "  keys (required)\n  allow_missing_keys = False\n" in listed(capsys, "Stilled")
    with pytest.raises(InputError, match="no argument 'key'; did you mean keys"):
        registry.build({"_target_": "Stilled", "key": "image"})


def test_a_name_that_two_packages_claim_stops_only_those_who_use_it(install, capsys):
    install("east", SOURCE.format("Stilled"))
    install("west", SOURCE.format("Stilled"))
    with pytest.warns(UserWarning, match="skipping the entry point .* cannot take the name 'Stilled'"):
        assert registry.get("Flipd").__name__ == "Flipd"
    with pytest.raises(InputError, match=r"(?=.*east\.Stilled)(?=.*west\.Stilled).*dotted _target_"):
        registry.get("Stilled")
    assert "Unusable: " in listed(capsys)


def test_taking_one_of_monais_names_is_not_silent(install):
    install("lab", SOURCE.format("ScaleIntensityd"))
    for name in ("ScaleIntensityd", "ScaleIntensityD"):
        with pytest.warns(UserWarning, match=r"is lab\.ScaleIntensityd here, in place of MONAI's"):
            assert registry.get(name).__module__ == "lab"


def test_a_missing_component_points_to_its_package(install):
    with pytest.raises(InputError, match=r"'Qwxz'; if another package supplies it, install that package$"):
        registry.get("Qwxz")
    install("lab", "import absent_library")
    with pytest.warns(UserWarning, match="absent_library"), pytest.raises(InputError, match="failed to load: lab"):
        registry.get("Qwxz")
