"""``monai-ext view``: what it reads, and whom it serves."""

import socket
import threading
from http.client import HTTPConnection
from pathlib import Path

import nibabel
import numpy as np
import pytest

from monai_ext.cli import main
from monai_ext.errors import InputError
from monai_ext.io.structures.slicer import slicer_bytes
from monai_ext.io.structures.structure_set import Colour, Segment, cropped
from monai_ext.viewer.server import CaseServer
from monai_ext.viewing.case import record_of_files
from tests.segmentation.cases import save
from tests.viewer.records import MARKER, ball, decode, ramp, random_grid, world

SHAPE, AFFINE = random_grid(2)
POINTS = world(SHAPE, AFFINE)
WHOLE, CORE = ball(POINTS, 14), ball(POINTS, 6)
SCAN = [Path("scan.nii")]


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(ramp(POINTS), SCAN[0], AFFINE)


def slicer(name, **masks):
    segments = [Segment(title, Colour((0, 0, 0), ()), cropped(mask == 1)) for title, mask in masks.items()]
    Path(name).write_bytes(slicer_bytes(segments, range(1, len(masks) + 1), SHAPE, AFFINE, ""))
    return Path(name)


def places(layer, mask):
    return nibabel.affines.apply_affine(layer["affine"], np.argwhere(mask))


def test_masks_keep_their_own_grids_and_further_scans_are_channels():
    shape, affine = random_grid(3)
    label, scores = (
        save(7 * WHOLE, Path("a.nii"), AFFINE),
        save(ball(world(shape, affine), 9) * 0.8, Path("b.nii"), affine),
    )
    header, layers = decode(record_of_files([*SCAN, label], label, scores, at="7"))
    assert list(layers) == ["label", "prediction", "Channel 0", "Channel 1"]
    assert [entry["number"] for entry in header["classes"]] == ["0", "1", "7"]
    for layer in layers["label"], layers["prediction"]:
        np.testing.assert_allclose(places(layer, layer["voxels"]).mean(axis=0), MARKER, atol=0.5)
    np.testing.assert_allclose(header["start"], MARKER, atol=4)


def test_structures_keep_what_they_share_and_pair_by_name():
    label, predicted = slicer("a.seg.nrrd", core=CORE, whole=WHOLE), slicer("b.seg.nrrd", Whole=WHOLE - CORE, Core=CORE)
    header, layers = decode(record_of_files(SCAN, label, predicted, at="whole"))
    assert [entry["name"] for entry in header["classes"]] == ["background", "Whole", "Core"]
    sizes = [[mask.sum() for mask in layers[role]["masks"].values()] for role in ("label", "prediction")]
    assert sizes == [[WHOLE.sum(), CORE.sum()], [WHOLE.sum() - CORE.sum(), CORE.sum()]]
    assert np.linalg.norm(header["start"] - MARKER) < 6


def test_a_config_gives_regions_and_what_is_ignored():
    Path("c.yaml").write_text("classes: [air, whole, core]\nlabels: {regions: [[1, 2], [2]], ignore: 9}")
    truth = np.where(POINTS[..., 0] > 0, 9, WHOLE + CORE).astype(np.uint8)
    masks = save(truth, Path("a.nii"), AFFINE), save(np.ones(SHAPE, np.uint8), Path("b.nii"), AFFINE)
    with pytest.warns(UserWarning, match="of the scan that is ignored"):
        _, layers = decode(record_of_files(SCAN, *masks, config=Path("c.yaml")))
    assert [mask.sum() for mask in layers["label"]["masks"].values()] == [WHOLE.sum(), CORE.sum()]
    assert np.count_nonzero(layers["prediction"]["voxels"]) == np.count_nonzero(truth != 9)


def test_wrong_input_is_named(capsys):
    label = save(WHOLE, Path("a.nii"), AFFINE)
    far = save(WHOLE, Path("far.nii"), AFFINE + np.outer([500, 0, 0, 0], [0, 0, 0, 1]))
    for arguments, message in (
        ((Path("gone.nii"), None), "gone.nii"),
        ((label, far), "far.nii lies elsewhere in the world"),
        (
            (label, None, ["air", "liver"], None, "livre"),
            "--at livre: the masks have no such class; did you mean liver",
        ),
    ):
        with pytest.raises(InputError, match=message):
            record_of_files(SCAN, *arguments)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="2"):
        main(["view", "scan.nii", "--no-browser", "--port", str(taken.getsockname()[1])])
    assert "choose another --port" in capsys.readouterr().err


def test_it_listens_on_loopback_and_answers_only_to_its_secret():
    def get(path):
        connection = HTTPConnection(*server.server_address)
        connection.request("GET", path)
        with connection.getresponse() as response:
            return response.status, response.read() == b"a scan"

    with CaseServer(b"a scan", 0) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            assert server.server_address[0] == "127.0.0.1"
            assert get(f"/{server.secret}/record?step=0") == (200, True)
            wrong = [
                "/",
                "/record",
                "//record",
                f"/{server.secret[:-1]}/record",
                f"/{server.secret}/static/../server.py",
            ]
            assert {get(path) for path in wrong} == {(404, False)}
        finally:
            server.shutdown()
