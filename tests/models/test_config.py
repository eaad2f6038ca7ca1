import pytest
import torch
from monai.data import MetaTensor
from monai.transforms import ScaleIntensityd

from monai_ext.errors import InputError
from monai_ext.models.config import read_config
from monai_ext.models.pipeline import Pipeline


def test_sections_as_people_type_them(tmp_path):
    (tmp_path / "c.yaml").write_text("classes: [no, 01]\naugmentation:\ntraining: {learning_rate: 1e-3, epochs: '5'}")
    assert read_config(tmp_path / "c.yaml").as_data() == {
        "format": 1,
        "classes": ["no", "01"],
        "augmentation": [],
        "training": {"epochs": 5, "learning_rate": 0.001},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("- a", "is not a mapping"),
        ("format: 3", "has format 3"),
        ("Preprocesing: []", "unknown key 'Preprocesing'; did you mean preprocessing"),
        ("epochs: 3", "epochs belongs under training"),
        ("training: {lr: 1}", "unknown key 'training.lr'; the keys are .*learning_rate"),
        ("training: {epochs: 0}", "training.epochs should be greater than or equal to 1, not 0"),
        ("training: {epochs: yes}", "training.epochs should be a number, not true"),
        ("training: 3", "training should be a mapping, not 3"),
        ("training:\n  learning_rate: 0,001", "training.learning_rate should be a valid number.*'0,001'"),
        ("classes: [a, a]", "classes should be two or more different names"),
        ("classes: a, b", "classes should be a valid list"),
        ("network: DenseNet121", "network should be a mapping with a _target_"),
        ("preprocessing: [{target: Resized}]", r"preprocessing\[0\] should be a mapping with a _target_"),
        ("1: 2", "1"),
    ],
)
def test_refusals(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"c\.yaml.*{message}"):
        read_config(tmp_path / "c.yaml")


def test_a_mapping_must_be_plain_data():
    with pytest.raises(InputError, match=r"only text, numbers, lists and mappings, not .*MetaTensor"):
        read_config({"network": {"_target_": MetaTensor}})


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"_target_": "LoadImaged", "keys": "image"}, "remove LoadImaged from preprocessing"),
        ({"_target_": "ScaleIntensity"}, "use ScaleIntensityd with keys: image"),
        ({"_target_": "ScaleIntensityd", "keys": "img"}, "has keys: img, but the only key is image"),
        ({"_target_": "ScaleIntensityd", "keys": ["image", "label"]}, "has keys: image, label"),
        ({"_target_": "Compose", "transforms": [{"_target_": "RandFlipd", "keys": "image"}]}, "RandFlipd is random"),
    ],
)
def test_steps_that_cannot_work(step, message):
    with pytest.raises(InputError, match=message):
        Pipeline("preprocessing", [step], trust=True)


@pytest.mark.parametrize("name", ["OneOf", "SomeOf", "RandomOrder"])
def test_a_choice_among_fixed_steps_is_random(name):
    flips = [{"_target_": "Flipd", "keys": "image", "spatial_axis": axis} for axis in (0, 1)]
    steps = [{"_target_": "Compose", "transforms": [{"_target_": name, "transforms": flips}]}]
    with pytest.raises(InputError, match=f"{name} is random"):
        Pipeline("preprocessing", steps, trust=False)
    with pytest.warns(UserWarning, match=f"{name} is random"):
        Pipeline("preprocessing", steps, trust=False, stored=True)


@pytest.mark.parametrize("arguments", [{}, {"minv": -1}, {"channel_wise": True}, {"dtype": "uint8"}])
@pytest.mark.parametrize("scale", [0, 1e-3, 1, 1e6])
def test_scaling_gives_monais_bits(arguments, scale):
    scan = MetaTensor(torch.randn(2, 5, 6, 7, generator=torch.Generator().manual_seed(0)) * scale + 3)
    expected = ScaleIntensityd("image", **arguments)({"image": scan.clone()})["image"]
    pipeline = Pipeline("preprocessing", [{"_target_": "ScaleIntensityd", "keys": "image", **arguments}], trust=False)
    (found,) = pipeline(scan, "scan")
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
