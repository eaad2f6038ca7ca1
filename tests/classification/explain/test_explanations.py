import monai.transforms as mt
import nibabel as nib
import numpy as np
import pytest
import SimpleITK
import torch
from monai.networks.nets import DenseNet
from monai.visualize import GradCAM
from PIL import Image
from scipy import ndimage

from monai_ext.classification import SmallConvNet, pack, predict, train
from monai_ext.classification.explain import maps
from monai_ext.classification.explain.gradcam import grad_cam, log_odds
from monai_ext.errors import InputError
from monai_ext.models.config import read_config
from monai_ext.models.model import ScanModel
from tests.classification.scans_for_tests import (
    CONFIG,
    PREPROCESSING,
    edited,
    open_model,
    probabilities,
    read_rows,
    write_scan,
)

ORIENT = PREPROCESSING[0]


def blob(shape, centre, width):
    return np.exp(-((np.indices(shape).T - centre) ** 2).sum(-1).T / (2 * width**2))


def explained(model, scans, tmp_path):
    predict(model, scans, tmp_path / "p.csv", explain=tmp_path / "maps")
    return [nib.load(tmp_path / "maps" / row["explanation"]) for row in read_rows(tmp_path / "p.details.csv")]


def world(image, index):
    return nib.affines.apply_affine(image.affine, index)


@pytest.mark.parametrize("more", [{}, {"channels": [8, 8, 8], "strides": [2, 1, 2], "pool_every_layer": True}])
def test_a_trained_network_points_at_the_lesion(tmp_path, more):
    random, shape = np.random.default_rng(0), (20, 20, 20)

    def scan(centre=None):
        return random.normal(0, 0.1, shape) + (0 if centre is None else blob(shape, centre, 1.5))

    for number in range(16):
        write_scan(tmp_path / "data" / "clear" / f"{number}.nii", scan())
        write_scan(tmp_path / "data" / "lesion" / f"{number}.nii", scan(random.uniform(3, 16, 3)))
    network = {"_target_": "SmallConvNet", "channels": [8, 8], "strides": [2, 1], **more}
    config = {"network": network, "preprocessing": [ORIENT], "augmentation": [], "training": {"learning_rate": 0.02}}
    model = train(tmp_path / "data", tmp_path / "m", config=config, epochs=12).out
    centres, scans = random.uniform(4, 15, (4, 3)), []
    for centre, codes in zip(centres, ("RAS", "LPS", "AIL", "PSR"), strict=True):
        scans.append(tmp_path / f"{codes}.nii")
        nib.Nifti1Image(scan(centre), np.eye(4)).as_reoriented(nib.orientations.axcodes2ornt(codes)).to_filename(
            scans[-1]
        )

    for centre, heat in zip(centres, explained(model, scans, tmp_path), strict=True):
        values = heat.get_fdata()
        assert (values.min(), values.max()) == (pytest.approx(0, abs=0.3), 1)
        assert np.linalg.norm(world(heat, np.unravel_index(values.argmax(), values.shape)) - centre) < 3
    assert [row["prediction"] for row in read_rows(tmp_path / "p.csv")] == ["lesion"] * 4


@pytest.mark.parametrize("seed", range(6))
def test_the_map_lies_on_the_evidence_in_world_space(tmp_path, seed):
    """A network that only blurs has a map whose centre of mass must be the blob's, whatever the grid and the steps."""
    random, network = np.random.default_rng(seed), SmallConvNet(channels=[1, 1], strides=[2, 2])
    with torch.no_grad():
        for layer in network.features[::3]:
            layer.weight.copy_(torch.einsum("i,j,k", *[torch.tensor([1.0, 2, 1])] * 3))
        network.head.weight.copy_(torch.tensor([[0.0, 0], [0, 1]]))
        network.head.bias.zero_()
    torch.save(network.state_dict(), tmp_path / "c.pt")
    steps = [
        [{"_target_": "Resized", "spatial_size": [40, 32, 48], "mode": "trilinear"}],
        [{"_target_": "Spacingd", "pixdim": [1.2] * 3}, {"_target_": "ResizeWithPadOrCropd", "spatial_size": [40] * 3}],
        [{"_target_": "Rotate90d"}, {"_target_": "CenterSpatialCropd", "roi_size": [40, 36, 38]}],
    ][seed % 3]
    config = {
        **CONFIG,
        "network": {"_target_": "SmallConvNet", "channels": [1, 1], "strides": [2, 2]},
        "preprocessing": [ORIENT, *({"keys": "image", **step} for step in steps)],
    }
    turn = np.linalg.qr(random.normal(size=(3, 3)))[0]
    affine = nib.affines.from_matvec(turn * random.uniform(1, 1.3, 3), random.uniform(-50, 50, 3))
    shape, centre = (48, 44, 46), random.uniform(19, 27, 3)
    scan = write_scan(tmp_path / "a.nii.gz", blob(shape, centre, 2), affine)

    (heat,) = explained(pack(config, tmp_path / "c.pt", tmp_path / "m"), scan, tmp_path)

    assert heat.shape == shape
    np.testing.assert_allclose(heat.affine, affine, atol=1e-4)
    mass = heat.get_fdata()
    np.testing.assert_allclose(np.indices(shape).reshape(3, -1) @ mass.ravel() / mass.sum(), centre, atol=0.15)


def test_each_pooled_layer_adds_its_evidence():
    """The log odds are linear in the pooled features, so the head's weights give the map with no gradient."""
    torch.manual_seed(0)
    network = {"_target_": "SmallConvNet", "channels": [3, 4], "strides": [1, 2], "pool_every_layer": True}
    model, image = ScanModel(read_config({**CONFIG, "network": network}), trust=False), torch.randn(1, 9, 9, 9)
    layers, head = model.network.eval().features, model.network.head
    with torch.no_grad():
        early, peak, mean = head.weight.copy_(torch.rand(2, 11) * torch.tensor([[0], [1]]))[1].split([3, 4, 4])
        fine = torch.einsum("c,cijk", early, layers[:3](image[None])[0]).numpy()
        coarse = torch.einsum("c,cijk", peak + mean, layers(image[None])[0]).numpy()
    expected = fine + ndimage.map_coordinates(coarse, np.indices(fine.shape) / 2, order=1)
    np.testing.assert_allclose(grad_cam(model, image, "", log_odds(1)), expected / expected.max(), atol=1e-5)


def test_cells_equal_monais_grad_cam():
    torch.manual_seed(1)
    arguments = {"spatial_dims": 3, "in_channels": 1, "out_channels": 2, "block_config": [1], "init_features": 4}
    model = ScanModel(read_config({**CONFIG, "network": {"_target_": "DenseNet", **arguments}}), trust=False)
    head = model.network.class_layers.out
    with torch.no_grad():
        head.weight[0], head.weight[1] = 0, head.weight[1].abs()  # The log odds are then MONAI's plain logit.
    image, theirs = torch.rand(1, 16, 16, 16), DenseNet(**arguments).eval()
    theirs.load_state_dict(model.network.state_dict())
    cells = GradCAM(theirs, "class_layers.relu").compute_map(image[None], class_idx=1)[0, 0].detach()
    np.testing.assert_allclose(grad_cam(model, image, "", log_odds(1))[::4, ::4, ::4], cells / cells.max(), atol=1e-5)


def test_maps_are_added_to_a_finished_job_and_scans_of_one_name_keep_their_own(tmp_path, model, sides):
    scans = [sides / side / "0.nii.gz" for side in ("left", "right")]
    plain = predict(model, scans, tmp_path / "p.csv").out.read_bytes()
    maps = explained(model, scans, tmp_path)
    assert (tmp_path / "p.csv").read_bytes() == plain
    assert len({heat.get_filename() for heat in maps}) == 2
    picture, other = sorted((tmp_path / "maps").glob("*.png"))
    pixels = np.asarray(Image.open(picture).convert("RGB"), int)
    assert (np.ptp(pixels, axis=-1) > 50).mean() > 0.02
    picture.unlink()
    before = other.stat().st_mtime_ns
    explained(model, scans, tmp_path)
    assert (picture.exists(), other.stat().st_mtime_ns) == (True, before)


def test_no_map_is_written_where_its_place_is_unknown(tmp_path, model, sides):
    scan, maps = sides / "left" / "0.nii.gz", tmp_path / "maps"
    step = {"_target_": "Transposed", "keys": "image", "indices": [0, 2, 1, 3]}
    with pytest.raises(InputError, match="Transposed in preprocessing does not keep the affine"):
        predict(edited(model, tmp_path / "a", preprocessing=[step]), scan, tmp_path / "p.csv", explain=maps)
    steps = [*PREPROCESSING, {"_target_": "ToNumpyd", "keys": "image"}]
    with pytest.warns(UserWarning, match=r"0\.nii\.gz: it has no Grad-CAM map"):
        assert predict(edited(model, tmp_path, preprocessing=steps), scan, tmp_path / "p.csv", explain=maps).count == 1
    assert not maps.exists()
    with pytest.raises(InputError, match="where Grad-CAM maps would be taken for scans"):
        predict(model, sides, tmp_path / "q.csv", explain=sides / "maps")


def test_tta_is_the_mean_and_spread_of_monais_seeded_draws(tmp_path, model, sides):
    arguments = {"keys": "image", "prob": 1, "rotate_range": [0.8] * 3, "padding_mode": "border"}
    folder = edited(model, tmp_path, augmentation=[{"_target_": "RandAffined", **arguments}])
    scans = sorted((sides / "left").iterdir())[:3]
    predict(folder, scans, tmp_path / "p.csv", tta=4)

    network = open_model(model).network
    load = [mt.LoadImaged("image", ensure_channel_first=True), mt.Orientationd("image", "RAS")]
    image = mt.Compose([*load, mt.Resized("image", [8] * 3), mt.ScaleIntensityd("image")])({"image": scans[2]})
    views = [image, *(mt.Compose([mt.RandAffined(**arguments)]).set_random_state(seed)(image) for seed in (1, 2, 3))]
    draws = network(torch.stack([view["image"].as_tensor() for view in views])).softmax(1).detach().numpy()
    np.testing.assert_allclose(probabilities(tmp_path / "p.csv")[2], draws.mean(0), atol=1e-4)
    assert float(read_rows(tmp_path / "p.details.csv")[2]["sd_left"]) == pytest.approx(draws[:, 0].std(), abs=1e-4)
    assert draws[:, 0].std() > 1e-3


def test_tta_warns_of_a_model_that_saw_no_augmentation(tmp_path, model, sides):
    with pytest.warns(UserWarning, match="config has no augmentation"):
        predict(model, sides / "left" / "0.nii.gz", tmp_path / "p.csv", tta=2)


def test_the_map_of_a_tilted_scan_opens_in_itk_and_lies_where_it_should(tmp_path, model, monkeypatch):
    tilted, heat = np.diag([1.0, 1.0, 2.0, 1.0]), blob((20, 20, 12), (6, 13, 9), 1.5).astype(np.float32)
    tilted[1, 2] = 0.7
    monkeypatch.setattr(maps, "on_grid", lambda *_: heat)
    (saved,) = explained(model, write_scan(tmp_path / "a.nii", heat, tilted), tmp_path)
    image = SimpleITK.ReadImage(saved.get_filename())
    centre = ndimage.center_of_mass(SimpleITK.GetArrayFromImage(image).T)
    expected = nib.affines.apply_affine(tilted, ndimage.center_of_mass(heat))
    np.testing.assert_allclose(image.TransformContinuousIndexToPhysicalPoint(centre), expected * [-1, -1, 1], atol=0.02)


def test_a_model_keeps_the_numbers_of_monais_transposed(tmp_path, model, sides):
    steps = [{"_target_": "Transposed", "keys": "image", "indices": [0, 2, 1, 3]}, *PREPROCESSING]
    with pytest.warns(UserWarning, match="Orientationd after it takes the wrong axes"):
        predict(edited(model, tmp_path / "a", preprocessing=steps), sides, tmp_path / "a.csv")
    steps[0]["_target_"] = "monai.transforms.Transposed"
    with pytest.warns(UserWarning, match="Transposed"):
        predict(edited(model, tmp_path / "b", preprocessing=steps), sides, tmp_path / "b.csv", trust=True)
    assert read_rows(tmp_path / "a.csv") == read_rows(tmp_path / "b.csv")
