import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from monai_ext.cohort.labels import class_numbers, classes_of
from monai_ext.cohort.lists import SPLITS
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.splits import hold_out
from monai_ext.errors import InputError
from tests.cohort.reading import labelled_samples, unlabelled_samples


def samples_with(*labels):
    return [Sample(f"{i}.nii", Path(f"{i}.nii"), label, None, f"line {i}") for i, label in enumerate(labels)]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_table_and_folders_agree(tmp_path):
    touch(tmp_path, "d/Training/a/1.nii", "d/test/b/deep/2.nii", "d/validation/a/3.nii", "d/.cache/x", "d/README.md")
    rows = "d/Training/a/1.nii,a,TRAIN\nd/test/b/deep/2.nii,b,test\nd/validation/a/3.nii,a,valid\n"
    (tmp_path / "t.csv").write_text(f"image,label,split\n{rows}")
    for data in ("d", "t.csv"):
        found = [(s.source.name, s.label, s.split) for s in labelled_samples(tmp_path / data, SPLITS)]
        assert found == [("1.nii", "a", "train"), ("2.nii", "b", "test"), ("3.nii", "a", "val")]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.nii,x,holdout", "line 2: the split 'holdout' is none of train, val, test"),
        ("a.nii,x,train\n./a.nii,x,test", "has the split 'train' in .*line 2 and 'test' in .*line 3"),
        ("a.nii,x,test\na.nii,y,test", "has the label 'x' in .*line 2 and 'y' in .*line 3"),
        ("a.nii,x,train\nb.nii,,test", "line 3 has no label"),
        ("a.nii,x,train", "has splits, but no test split"),
    ],
)
def test_table_refusals(tmp_path, rows, message):
    (tmp_path / "t.csv").write_text(f"image,label,split\n{rows}")
    with pytest.raises(InputError, match=message):
        labelled_samples(tmp_path / "t.csv", ["test"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a/1.nii", "2.nii"], r"2\.nii has no label"),
        (["train/a/1.nii", "a/2.nii"], "mixes folders for splits with others: a, train"),
        (["a/1.nii", "b/notes.txt"], "b holds no scans"),
        ([], "a folder of scans for each class"),
    ],
)
def test_folder_refusals(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        labelled_samples(touch(tmp_path, *files), SPLITS)


def test_medmnist_reads_only_the_wanted_split_and_never_unpickles(tmp_path):
    images = np.arange(2 * 64, dtype=np.uint8).reshape(2, 4, 4, 4)
    path = tmp_path / "m.npz"
    np.savez(path, train_images=images, train_labels=[[1], [0]], test_images=np.array([{}]), test_labels=[0])

    samples = labelled_samples(path, ["train", "val"])

    assert [(s.name, s.label) for s in samples] == [(f"{path}:train/0", "1"), (f"{path}:train/1", "0")]
    np.testing.assert_array_equal([s.source for s in samples], images)
    with pytest.raises(InputError, match=r"m\.npz is not a readable MedMNIST file.*allow_pickle"):
        unlabelled_samples([path])


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [((2, 8, 8), (2, 1), "not a stack of 3D"), ((2, 8, 8, 3), (2, 1), "3D"), ((2, 8, 8, 8), (2, 14), "one label")],
)
def test_medmnist_refusals(tmp_path, images, labels, message):
    np.savez(tmp_path / "m.npz", test_images=np.zeros(images), test_labels=np.zeros(labels))
    with pytest.raises(InputError, match=message):
        labelled_samples(tmp_path / "m.npz", SPLITS)


def test_a_label_used_once_is_refused_and_accents_match_in_either_form():
    samples = samples_with("l\u00e9sion", "le\u0301sion", "sain", "sain", "sian")
    with pytest.raises(InputError, match="line 4: no other scan has the label 'sian'"):
        classes_of(samples)
    assert list(class_numbers(samples[:4], classes_of(samples[:4])).values()) == [0, 0, 1, 1]


def test_numbered_classes_sort_by_value():
    assert classes_of(samples_with("10", "b", "2", "A", "-1") * 2) == ["-1", "2", "10", "A", "b"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["Yes", "no", "yes"], "'Yes' in line 0 and 'yes' in line 2"),
        (["1", "1.0"], "'1' in line 0 and '1.0' in line 1"),
        (["a", "b", "N/A"], "line 2: the label 'N/A' looks like a missing value"),
        (["yes", "yes."], "'yes' in line 0 and 'yes.' in line 1"),
        (["0", "1", "#DIV/0!"], "line 2: the label '#DIV/0!' looks like a missing value"),
        (["a", "a"], "every label is 'a'"),
    ],
)
def test_doubtful_classes(labels, message):
    with pytest.raises(InputError, match=message):
        classes_of(samples_with(*labels))


@pytest.mark.parametrize(
    ("labels", "classes", "numbers"),
    [
        (["1.00e+00", "0.0"], ["no", "yes"], [1, 0]),
        (["1", "0"], ["1", "0"], [0, 1]),
        (["01", "1"], ["1", "01"], [1, 0]),
    ],
)
def test_labels_match_by_name_before_position(labels, classes, numbers):
    assert list(class_numbers(samples_with(*labels), classes).values()) == numbers


@pytest.mark.parametrize(("labels", "classes"), [(["1", "2"], "ab"), (["1", "0"], "12"), (["a", "1"], "ab")])
def test_label_that_is_no_class(labels, classes):
    with pytest.raises(InputError, match=f"line 1: the label '{labels[1]}' is none of the classes"):
        class_numbers(samples_with(*labels), list(classes))


@pytest.mark.parametrize("seed", range(5))
def test_hold_out_is_stratified_and_keeps_a_repeated_file_together(seed):
    samples = hold_out(samples_with(*"a" * 20, *"b" * 2, "c") * 2, seed)
    assert Counter(s.label for s in samples if s.split == "val") == {"a": 8, "b": 2}
    assert len({(s.name, s.split) for s in samples}) == 23


def test_a_split_that_is_not_wanted_needs_no_labels(tmp_path):
    (tmp_path / "t.csv").write_text("File,Dx,split\na.nii,x,train\nb.nii,,test\n")
    (sample,) = labelled_samples(tmp_path / "t.csv", ["train"], image_column="file", label_column="dx")
    assert (sample.source, sample.label) == (tmp_path / "a.nii", "x")
    assert [s.name for s in unlabelled_samples([tmp_path / "t.csv"], image_column="file")] == ["a.nii", "b.nii"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            "a.nii,x,train,P1\nb.nii,x,test,p1",
            "the group 'p1' has the split 'train' in .*line 2 and 'test' in .*line 3",
        ),
        ("a.nii,x,val,007\nb.nii,x,train,7.0", "the group '7.0' has the split 'val' in .*line 2"),
        ("a.nii,x,train,1\na.nii,x,train,2", "a.nii has the group '1' in .*line 2 and '2' in .*line 3"),
        ("a.nii,x,train,1\nlink.nii,x,test,2", "link.nii has the split 'train' in .*line 2 and 'test'"),
    ],
)
def test_leaks_between_splits(tmp_path, rows, message):
    (tmp_path / "link.nii").symlink_to("a.nii")
    (tmp_path / "t.csv").write_text(f"image,label,split,Group\n{rows}")
    with pytest.raises(InputError, match=message):
        labelled_samples(tmp_path / "t.csv", ["train"])


@pytest.mark.parametrize("seed", range(10))
def test_hold_out_keeps_groups_together_and_every_label_in_training(seed):
    random = np.random.default_rng(seed)
    samples = [
        replace(s, group=f"P{random.integers(60)}") for s in samples_with(*random.choice(list("aaab"), 150), "c")
    ]
    split = hold_out(samples, seed)
    assert len({(s.group, s.split) for s in split}) == len({s.group for s in samples})
    assert {s.label for s in split if s.split == "train"} == set("abc")
    assert {s.label for s in split if s.split == "val"} == set("ab")
    assert 0.1 < np.mean([s.split == "val" for s in split]) < 0.3


def test_a_group_column_that_holds_the_diagnosis_is_queried():
    samples = [replace(sample, group=sample.label) for sample in samples_with(*"aaabbb")]
    with pytest.raises(InputError, match=r"no group can be held out for validation.*--group-column"):
        hold_out(samples, 0)


def test_a_medmnist_file_that_claims_more_than_any_memory_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("test_images.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (2**14,) * 4})
    with pytest.raises(InputError, match=r"a\.npz: test_images has .* past the limit of 2,147,483,648"):
        unlabelled_samples([tmp_path / "a.npz"])
