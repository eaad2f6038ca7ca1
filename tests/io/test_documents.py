import errno
from unittest.mock import Mock

import pytest
import yaml

from monai_ext.errors import InputError
from monai_ext.io.atomic import write_files
from monai_ext.io.documents import as_yaml, read_document


def read(tmp_path, text, name="c.yaml"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_document(tmp_path / name, text_lists=["classes"])


def test_scalars_mean_what_was_typed(tmp_path):
    text = "\ufeffclasses: [no, yes, 0, 01, 1.50, null]\r\nvalues: [1e-3, 1.E3, 010, 096, 1:30, no, 2024-01-02]\r\n"
    assert read(tmp_path, text) == {
        "classes": ["no", "yes", "0", "01", "1.50", "null"],
        "values": [0.001, 1000.0, 10, 96, "1:30", False, "2024-01-02"],
    }


def test_merge_keys_may_be_overridden(tmp_path):
    text = "a: &step {keys: image, prob: 1}\nb: {<<: *step, prob: 0.5}"
    assert read(tmp_path, text) == yaml.safe_load(text)


def test_json_with_tabs_and_a_byte_order_mark(tmp_path):
    assert read(tmp_path, '\ufeff{\n\t"a": [1e-3]\n}', "c.JSON") == {"a": [0.001]}


def test_what_is_written_reads_back(tmp_path):
    data = {"classes": ["no", "01", "[é]: #"], "values": ["1e3", "096", 1e-5, None, True, {"a": [1]}]}
    assert read(tmp_path, as_yaml(data)) == data == yaml.safe_load(as_yaml(data))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.yaml", "a: 1\nb:\n  c: 1\n  c: 2\n", "line 4: the key 'c' appears twice"),
        ("c.json", '{"a": 1, "a": 2}', "the key 'a' appears twice"),
        ("c.json", '{"a": 1,}', "line 1"),
        ("c.yaml", "a:\u00a01\nb: 2\n", "no-break space"),
        ("c.yaml", "a:\n\tb: 1\n", "line 2"),
        ("c.yaml", "a: !!python/name:os.getcwd\n", "python/name"),
        ("c.yaml", "a: é\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_refusals(tmp_path, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path, text, name)


def test_a_failed_write_leaves_the_earlier_files(tmp_path, monkeypatch):
    write_files(tmp_path, {"a": b"1", "b": b"1"})
    monkeypatch.setattr("os.fsync", Mock(side_effect=[None, OSError(errno.ENOSPC, "No space left")]))
    with pytest.raises(OSError, match=r"No space left: .*b'"):
        write_files(tmp_path, {"a": b"2", "b": b"2"})
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"1", "b": b"1"}
