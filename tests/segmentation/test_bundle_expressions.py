"""A bundle's expressions have the values that MONAI's parser gives them, and none runs without trust."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser

from monai_ext import registry
from monai_ext.errors import InputError
from monai_ext.importers.bundles.document import Document
from monai_ext.importers.bundles.entries import config_files, override, read_entries

ENTRIES = {
    "imports": ["$import os", "$import math", "$from math import prod as product", "$import a_package_for_training"],
    "labels": {"air": 0, "liver": 1},
    "size": [32, "@depth", 16],
    "depth": "$2 ** 3",
    "fine": False,
    "nested": {"first": 5, "second": "$@#first + @##depth"},
}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def value_of(text, trust=False, **more):
    return Document(Path(), ENTRIES | more | {"asked": text}, trust=trust).whole("@asked", "asked")


def under_monai(text):
    return ConfigParser(ENTRIES | {"asked": text}).get_parsed_content("asked")


@pytest.mark.parametrize(
    "text",
    [
        "$len(@labels) + 1",
        "$[1.5] * 3 if @fine else [@depth / 2, -@size#0 // 5, @depth % 3]",
        "$@size[1:] + @size[::-1]",
        "$(not @fine and 'liver' in @labels) or @depth < 0",
        "$@fine or @depth is None",
        "$list(@labels.keys())[-1] + str(max(@labels.values()))",
        "${'sum': sum(@size), 'steps': list(range(1, @depth, 3))}",
        '$f"model_{@depth}.pt"',
        "$os.path.join('models', 'a.pt')",
        "$not os.path.exists('a.pt')",
        "$monai.utils.CommonKeys.PRED",
        "@nested::second",
    ],
)
def test_a_constant_is_folded(text):
    assert value_of(text) == under_monai(text)


@pytest.mark.parametrize("text", ["$[2 * n for n in @size]", "$math.ceil(product(@size) / 7)", "$np.int64(@depth)"])
def test_the_rest_is_evaluated_only_under_trust(text):
    with pytest.raises(InputError, match=r"asked is .* does not evaluate; pass --trust"):
        value_of(text)
    assert json.dumps(value_of(text, trust=True)) == json.dumps(np.array(under_monai(text)).tolist())


@pytest.mark.parametrize(
    "text", ["$open('ran', 'w')", "$''.__class__", "$[0] * 10**9", "$9**9**9", "$'%9999999d' % 1", "$@network.half()"]
)
def test_what_is_no_small_constant_is_refused(text):
    with pytest.raises(InputError, match="does not evaluate"):
        value_of(text, network={"_target_": "UNet"})
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("$1 +", "SyntaxError"),
        ("$@size[7]", "IndexError"),
        ("$math.sqrt(-1)", "ValueError"),
        ("$@network.half()", "it uses half of UNet"),
        ("$lambda x: [@network, x]", "from other components"),
    ],
)
def test_a_fault_names_its_entry(text, message):
    with pytest.raises(InputError, match=f"asked is .*{message}"):
        value_of(text, trust=True, network={"_target_": "UNet"})


def test_a_loaded_array_becomes_data_that_needs_no_trust():
    torch.save({"paths": np.eye(2, dtype=np.int16)}, "search.pt")
    text = "$[torch.from_numpy(@search['paths']), @search['paths']]"
    search = "$torch.load('search.pt', map_location=torch.device('cuda'))"
    with pytest.raises(InputError, match="pass --trust"):
        value_of(text, search=search)
    tensor, array = registry.build(json.loads(json.dumps(value_of(text, True, search=search))), trust=False)
    torch.testing.assert_close(tensor, torch.eye(2, dtype=torch.int16))
    np.testing.assert_array_equal(array, np.eye(2, dtype=np.int16), strict=True)
    with pytest.raises(InputError, match="pass --trust"):
        registry.build({"_target_": "numpy.array", "object": [1], "dtype": "object"}, trust=False)


def test_files_are_laid_over_each_other_as_under_monai():
    Path("configs").mkdir()
    Path("configs/common.yaml").write_text("steps: [1, 2]\nsizes: {a: 1, b: 2}\n")
    Path("configs/other.json").write_text('{"deep": {"value": 9}}')
    Path("configs/run.yaml").write_text("+steps: [3]\nsizes#a: '%configs/other.json#deep#value'\n")
    files = config_files(Path(), [Path("common.yaml"), Path("configs/run.yaml")])
    override(entries := read_entries(files), {"steps#0": 7})
    (parser := ConfigParser()).read_config([str(file) for file in files])
    parser.update({"steps#0": 7})
    ours = Document(Path(), entries, trust=False).whole(["@steps", "@sizes"], "both")
    assert ours == [parser.get_parsed_content(name) for name in ("steps", "sizes")] == [[7, 2, 3], {"a": 9, "b": 2}]
    with pytest.raises(InputError, match=r"run\.yaml: \+steps fits no entry"):
        read_entries(files[1:])


def test_an_argument_that_monai_has_retired_is_accepted():
    swin = {"_target_": "SwinUNETR", "img_size": 64, "in_channels": 1, "out_channels": 2, "feature_size": 12}
    assert registry.build(swin | {"spatial_dims": 2, "depths": [1] * 4}, trust=False).out.conv.conv.out_channels == 2
