"""Columns of splits and patients are used with no flag, and refused where they are ambiguous."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest

from monai_ext.cohort.labels import class_numbers, classes_of
from monai_ext.cohort.layout import Layout
from monai_ext.cohort.lists import SPLITS
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.splits import folds_of, hold_out, linked_units
from monai_ext.cohort.trained_on import training_samples
from monai_ext.errors import InputError
from tests.cohort.reading import labelled_samples, masked_samples
from tests.io.writers import save, slices


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(header, *rows):
    Path("0.nii").touch()
    Path("t.csv").write_text("\n".join([f"image,label,{header}", *(f"{n}.nii,x,{row}" for n, row in enumerate(rows))]))
    return "t.csv"


def read(data, **flags):
    return [(sample.split, sample.group) for sample in labelled_samples(data, SPLITS, **flags)]


@pytest.mark.parametrize("header", ["set,patient_id", "Data Split,Subject ID", "Kohorte,PTID", "fold,MRN"])
def test_they_are_used_and_named(header):
    with pytest.warns(UserWarning, match="taking the") as said:
        assert read(table(header, "Training,a", "test,b")) == [("train", "a"), ("test", "b")]
    for name, line in zip(header.split(","), said, strict=True):
        assert f"from the column {name!r}" in str(line.message)
    assert [(s.name, s.group) for s in masked_samples("t.csv").samples] == [("1.nii", "b")]


def test_in_json_too():
    rows = [{"image": "a.nii", "label": 0, "Patient Age": 7, "subject": 7, "Kohorte": "test"}]
    Path("t.json").write_text(json.dumps(rows))
    assert read("t.json") == [("test", "7")]


@pytest.mark.parametrize(
    ("header", "rows", "flags", "expected"),
    [
        ("set,patient_id", ["A,a", "B,"], {"split_column": "none", "group_column": "None"}, [(None, None)] * 2),
        ("split,group", ["A,a", "B,"], {"split_column": "none", "group_column": "none"}, [(None, None)] * 2),
        ("qc,session,set", ["valid,test,", "valid,retest,"], {}, [(None, None)] * 2),
        ("split,set", ["train,A", "val,B"], {}, [("train", None), ("val", None)]),
        ("group,patient", ["family,a", "family,b"], {}, [(None, "family")] * 2),
        ("group,patient", ["AD,a", "AD,b"], {"label_column": "group"}, [(None, "a"), (None, "b")]),
    ],
)
def test_a_flag_or_our_own_header_goes_first(header, rows, flags, expected):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore" if "label_column" in flags else "error")
        assert read(table(header, *rows), **flags) == expected


def test_two_candidates_may_agree():
    assert read(table("subject,mrn", "a,1", "A,01", "b,2")) == [(None, "a"), (None, "A"), (None, "b")]


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("set", ["train", "holdout"], "line 3: the column 'set' .* has 'holdout' .*--split-column none"),
        ("use", ["train", "test", "excluded"], "line 4: the column 'use' .* has 'excluded'"),
        ("is_test", ["0", "1"], "line 2: the column 'is_test' .* has '0'"),
        ("set", ["train", ""], "line 3: the column 'set' .* an empty cell"),
        ("patient_id", ["a", ""], "line 3: the column 'patient_id' .* an empty cell .*--group-column none"),
        ("set,subset", ["train,train", "test,val"], "line 3: the columns 'set' and 'subset' .* disagree"),
        ("patient,case_id", ["a,1", "a,2"], "line 3: the columns 'patient' and 'case_id' .* disagree"),
        ("group,patient", ["before,a", "after,a"], "line 3: 'a' of the column 'patient' is in two groups"),
        ("set,set", ["train,test"], "more than one column named 'set'"),
        ("set,patient", ["train,a", "test,a"], "the group 'a' has the split 'train'"),
    ],
)
def test_what_is_ambiguous_is_refused(header, rows, message):
    with pytest.raises(InputError, match=message):
        read(table(header, *rows))


@pytest.mark.parametrize("second", ["0.nii", "next.nii"])
def test_one_file_in_two_splits_is_refused_but_an_atlas_is_not(second):
    channels = {"image_column": ["image", "then"]}
    with pytest.raises(InputError, match=f"{second} has the split 'train' in .*line 2 and 'test' in .*line 4"):
        read(table("then,split", "next.nii,train", "other.nii,train", f"{second},test"), **channels)
    assert len(read(table("then,split", "atlas.nii,train", "atlas.nii,train", "atlas.nii,test"), **channels)) == 3


@pytest.mark.parametrize("seed", range(3))
def test_a_chain_of_groups_files_and_voxels_stays_on_one_side(seed):
    samples, voxels = [], []
    for n in range(10):  # Row 0 and 1 share a group, 1 and 2 a file, and 2 and 3 their voxels.
        for group, file, then, fingerprint in ("pabw", "pcdx", "qdey", "rfgy"):
            channels = Path(f"{then}{n}"), Path("atlas")
            samples.append(Sample("", Path(f"{file}{n}"), "ab"[n % 2], group=f"{group}{n}", channels=channels))
            voxels.append([f"{fingerprint}{n}", "atlas"])
    units = linked_units(samples, voxels)
    for sides in (units, [s.split for s in hold_out(samples, seed, units)], folds_of(samples, 2, seed, units)):
        chains = np.reshape(sides, (10, 4))
        assert (chains == chains[:, :1]).all()
        assert len(set(sides)) == (10 if sides is units else 2)


def test_training_scans_leave_out_test_scans_and_masks():
    for name in ("d/imagesTr/a", "d/labelsTr/a", "d/imagesTs/b", "f/train/x/a", "f/val/x/b", "f/test/x/c"):
        Path(name).parent.mkdir(parents=True)
        Path(f"{name}.nii").touch()
    Path("d/dataset.json").write_text("{}")
    Path("u.csv").write_text("image,set,patient\na.nii,train,p\nb.nii,val,q\nc.nii,test,r")
    Path("u.txt").write_text("a.nii\nb.nii")
    np.savez("m.npz", train_images=np.zeros((1, 4, 4, 4)), test_images=np.zeros((1, 4, 4, 4)))
    for source, expected in {
        "d": ["d/imagesTr/a.nii"],
        "d/dataset.json": ["d/imagesTr/a.nii"],
        "f": ["f/train/x/a.nii", "f/val/x/b.nii"],
        "u.csv": ["a.nii", "b.nii"],
        "u.txt": ["a.nii", "b.nii"],
        "m.npz": ["m.npz:train/0"],
    }.items():
        assert [sample.name for sample in training_samples(source, Layout())] == expected
    assert [sample.group for sample in training_samples("u.csv", Layout())] == ["p", "q"]


def labelled(labels):
    return [Sample("", Path(), str(label), where=f"line {n}") for n, label in enumerate(labels)]


@pytest.mark.parametrize(
    "labels", [[40, 47.5, 55] * 9, ["40", "47,5", ">55"] * 9, [*range(50, 70)] * 9, [61, 48, 55, 70, 61, 39]]
)
def test_measurements_are_no_classes_unless_listed(labels):
    with pytest.raises(InputError, match=r"line \d: the label .* could be measurements or classes; pass --task"):
        classes_of(labelled(labels))
    listed = list(dict.fromkeys(map(str, labels)))
    assert [listed[number] for number in class_numbers(labelled(labels), listed).values()] == list(map(str, labels))


@pytest.mark.parametrize("labels", [[*range(11)], [2, 3, 4], ["0.0", "1.0"], ["1.5T", "3T"]])
def test_a_few_whole_numbers_are_classes(labels):
    assert classes_of(labelled(labels * 2)) == list(map(str, labels))


def test_numbers_are_not_guessed_for_a_model_that_was_trained_on_names():
    with pytest.raises(InputError, match=r"'1' is a number, and the model was trained on the names \['AD', 'CN'\]"):
        class_numbers(labelled([1, 0]), ["AD", "CN"], were_names=True)


def export(patients, root="export"):
    """A folder of DICOM series for each class, in which the n-th scan is of the n-th patient."""
    for number, patient in enumerate(patients):
        save(Path(root, "ab"[number % 2], str(number)), slices(PatientID=patient))
    return root


@pytest.mark.parametrize("seed", range(5))
def test_dicom_scans_of_one_patient_stay_on_one_side(seed):
    with pytest.warns(UserWarning, match="PatientID: 16 scans are of 8 patients"):
        samples = labelled_samples(export([f"P{n % 8}" for n in range(16)]), SPLITS)
    sides = {(int(Path(sample.name).name) % 8, sample.split) for sample in hold_out(samples, seed)}
    assert len(sides) == 8
    assert {split for _, split in sides} == {"train", "val"}


def test_dicom_patients_reach_every_reader_unless_they_are_declined():
    export(["P1", "P2"])
    Path("t.csv").write_text("image,label\nexport/a/0,x.nii\nexport/b/1,y.nii\ngone.dcm,z.nii")
    assert [sample.group for sample in masked_samples("t.csv").samples] == ["P1", "P2", None]
    assert [sample.group for sample in training_samples("export", Layout())] == ["P1", "P2"]
    assert [sample.group for sample in labelled_samples("export", SPLITS, group_column="none")] == [None, None]


def test_an_anonymisers_one_id_groups_nothing():
    assert {sample.group for sample in labelled_samples(export(["Anonymous"] * 4), SPLITS)} == {None}


@pytest.mark.filterwarnings("ignore:taking the patients")
def test_a_dicom_patient_in_two_splits_is_refused():
    export(["P1", "P2"], "data/train"), export(["P3", "P1"], "data/test")
    with pytest.raises(InputError, match=r"the group 'P1' has the split 'test'.*--group-column"):
        labelled_samples("data", SPLITS)
