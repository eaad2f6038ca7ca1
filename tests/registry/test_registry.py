import pkgutil
import subprocess
import sys
import textwrap
import warnings

import monai.networks.nets
import monai.transforms
import pytest
from monai.bundle import ConfigParser
from monai.bundle.config_item import ComponentLocator

import monai_ext.handlers
import monai_ext.transforms
from monai_ext import registry
from monai_ext.errors import InputError
from monai_ext.registry import trust
from monai_ext.transforms import guarded
from tests.versions import unless_older_monai


def test_every_class_that_we_export_is_registered():
    for kind, package in (("transform", monai_ext.transforms), ("handler", monai_ext.handlers)):
        values = (getattr(package, name) for name in package.__all__)
        ours = {v for v in values if isinstance(v, type) and v.__module__.startswith("monai_ext")}
        attachable = {v for v in ours if kind == "transform" or hasattr(v, "attach")}
        assert attachable - set(guarded.CLASSES.values()) == {registry.get(name) for name in registry.names(kind)}


def test_other_names_fall_through_to_monai():
    assert registry.get("MeanEnsembled") is monai.transforms.MeanEnsembled
    assert registry.get("resnet18") is monai.networks.nets.resnet18
    assert [registry.kind_of(name) for name in ("MeanDice", "UNet")] == ["handler", "network"]
    assert "UNet" not in registry.names()
    assert "UNet" in registry.names("network", include_monai=True)


def test_builds_nested_configs():
    steps = [
        {"_target_": "RandAffineD", "keys": "image", "prob": 0.5, "_desc_": "a note"},
        {"_target_": "Flipd", "keys": "image", "_disabled_": True},
        {"_target_": "monai.transforms.Flipd", "keys": ["image"]},
    ]
    built = registry.build({"pipeline": {"_target_": "Compose", "transforms": steps}, "epochs": 3})
    assert built["epochs"] == 3
    assert type(built["pipeline"]) is monai_ext.transforms.Compose
    assert [type(t) for t in built["pipeline"].transforms] == [monai_ext.transforms.RandAffined, monai.transforms.Flipd]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"_target_": "RandAfined"}, "unknown component 'RandAfined'; did you mean RandAffined"),
        ({"_target_": "DenseNet12"}, "did you mean DenseNet121"),
        (
            {"_target_": "Flipd", "keys": "a", "spatial_axes": 0},
            "no argument 'spatial_axes'; did you mean spatial_axis",
        ),
        ({"_target_": "Flipd"}, "cannot build Flipd: .*'keys'"),
        ({"_target_": "RandFlipd", "keys": "a", "prob": "0.5"}, "RandFlipd: prob is given as text, '0.5'"),
        ({"_target_": "Resized", "keys": "a", "spatial_size": "(8, 8)"}, "spatial_size is given as text"),
        ({"_target_": "Rotated", "keys": "a", "angle": "$1/2"}, r"the expression '\$1/2' is not evaluated"),
        ({"_target_": "Flipd", "keys": "@keys"}, "the reference '@keys' is not followed"),
        ({"_target_": "no.such.Thing"}, "cannot import no.such.Thing"),
        ({"_target_": 3}, "must be a name, not 3"),
    ],
)
def test_a_wrong_config_names_its_fault(config, message):
    with pytest.raises(InputError, match=message):
        registry.build(config)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"_target_": "builtins.dict"}, "code from outside the registry"),
        ({"_target_": "Lambdad", "keys": "a", "func": {"_target_": "builtins.dict"}}, "code from outside the registry"),
        ({"_target_": "SaveImaged", "keys": "a"}, "not among the components"),
        ({"_target_": "LoadImageD", "keys": "a"}, "not among the components"),
        ({"_target_": "StatsHandler"}, "is a handler"),
        ({"_target_": "resnet18", "pretrained": True}, "unless pretrained is off"),
        ({"_target_": "ResNetFeatures", "model_name": "resnet10"}, "unless pretrained is off"),
        pytest.param(
            {"_target_": "LPIPS", "pretrained": False}, "not among the components", marks=unless_older_monai("lacks it")
        ),
        ({"_target_": "TorchVisionFCModel", "weights": "DEFAULT"}, "not among the components"),
        ({"_target_": "SimulateDelayd", "keys": "a", "delay_time": 1e9}, "not among the components"),
    ],
)
def test_a_strangers_config_needs_trust(config, message):
    with pytest.raises(InputError, match=f"{message}.*--trust"):
        registry.build(config, trust=False)


@unless_older_monai("lacks some of them")
def test_the_list_names_only_real_components_and_all_of_ours_that_compute():
    known = set(registry.names(include_monai=True))
    assert [name for name in (trust._TRANSFORMS + trust._NETWORKS).split() if not {name, f"{name}d"} & known] == []
    refused = {name for name in registry.names("transform") if trust.reason_to_distrust("", registry.get(name), {})}
    assert refused == {"LoadImage", "LoadImaged", "SaveImage", "SaveImaged"}


def test_an_installed_component_is_as_trusted_as_its_base(scratch_registry):
    for base in (monai.transforms.Flipd, monai.transforms.MapTransform, monai.transforms.SaveImaged):
        registry.register(
            type(f"Own{base.__name__}", (base,), {"__call__": lambda self, data: data, "__module__": "own"})
        )
    for name in ("OwnFlipd", "OwnMapTransform"):
        assert registry.build({"_target_": name, "keys": "a"}, trust=False).keys == ("a",)
    with pytest.raises(InputError, match="OwnSaveImaged is not among"):
        registry.build({"_target_": "OwnSaveImaged", "keys": "a"}, trust=False)


def test_register(scratch_registry):
    @registry.register
    class Bell:
        def attach(self, engine): ...

    @registry.register(kind="network", name="Doubler")
    def double(value):
        return 2 * value

    assert registry.get("Bell") is Bell
    assert "Bell" in registry.names("handler")
    assert registry.build({"_target_": "Doubler", "value": 4}) == 8
    with pytest.raises(InputError, match=r"cannot take the name 'Bell': .*Bell has it"):
        registry.register(double, kind="handler", name="Bell")
    with pytest.raises(InputError, match="state its kind"):
        registry.register(double)
    with pytest.raises(InputError, match="kind must be one of transform, handler, network, inferer, task, not 'loss'"):
        registry.names("loss")


def test_another_package_adds_components_through_entry_points(tmp_path):
    (tmp_path / "lab.py").write_text("class Brighten:\n    def __call__(self, x): return x + 1\n")
    (tmp_path / "lab_more.py").write_text("from monai_ext.registry import register\n@register\nclass Darken: ...\n")
    info = tmp_path / "lab-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1.0\n")
    points = "[monai_ext.components]\nLighter = lab:Brighten\nmore = lab_more\nbroken = not_installed\n"
    (info / "entry_points.txt").write_text(points)
    script = """
        import sys
        from monai_ext import registry
        assert "torch" not in sys.modules
        print(registry.build({"_target_": "Lighter"})(1), "Darken" in registry.names("transform"))
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=False)
    assert done.stdout.split() == ["2", "True"], done.stderr
    assert "skipping the entry point broken" in done.stderr


def test_importing_us_does_not_change_what_a_bundle_builds():
    for module in pkgutil.walk_packages(monai_ext.__path__, "monai_ext."):
        if not module.name.endswith("__main__"):
            __import__(module.name)
    locator = ComponentLocator()
    table = locator._find_classes_or_functions(locator._find_module_names())
    owners = {name: {module.partition(".")[0] for module in modules} for name, modules in table.items()}
    assert [name for name, packages in owners.items() if {"monai", "monai_ext"} <= packages] == []

    config = {
        "short": {"_target_": "Flipd", "keys": "a"},
        "dotted": {"_target_": "monai_ext.transforms.Flipd", "keys": "a"},
    }
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        parser = ConfigParser(config)
        assert type(parser.get_parsed_content("short")) is monai.transforms.Flipd
        assert type(parser.get_parsed_content("dotted")) is monai_ext.transforms.Flipd
