"""Saving and loading, and files that are damaged."""

import errno
import json
import os
import struct
import subprocess
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clicklogit import ClickModel, load, train
from clicklogit._glm import Model
from clicklogit._model import TrainConfig

VERSION_1 = Path(__file__).parents[1] / "version1"
TABLE = {"site": ["secret.example", "secret.example", "b"], "bid": [0.123456, 7.0, 9.0]}
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and limits")


@pytest.fixture(scope="module")
def model():
    recipe = train(TABLE | {"label": [0, 1, 1]}, crosses="all", C=1).recipe
    coef = np.tile([0.25, 0, -1 / 3], (recipe.width, 1))
    return ClickModel(
        recipe,
        Model(coef, np.array([0.1, 0.2, -0.3])),
        ("buy", "clic é", "leave"),
        TrainConfig.from_options(
            {"label": "action", "weight": "w", "C": np.inf, "solver": "sgd", "half_life": "36h"}
            | {"class_weight": {"clic é": 2, "leave": 0.5}}
        ),
        format="csv",
        summary={"rows": np.int64(3), "losses": [0.5, None]},
        stream={"step": np.array(7), "state": np.ones((3, 1), "f4"), "none": np.empty((0, 2))},
    )


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    """The file's bytes, and a path to write others to."""
    path = tmp_path_factory.mktemp("model") / "model.clk"
    model.save(path)
    return path.read_bytes(), path


def loaded(data, path):
    path.write_bytes(data)
    return load(path)


def parts(data):
    """The header and the arrays' bytes, read as docs/model-format.md says."""
    (size,) = struct.unpack_from("<I", data, 12)
    return json.loads(data[24 : 24 + size]), data[24 + size : -4]


def sealed(header, arrays, version=3):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    sizes = struct.pack("<IIQ", version, len(text), 28 + len(text) + len(arrays))
    data = b"\x89CLK\r\n\x1a\n" + sizes + text + arrays
    return data + struct.pack("<I", zlib.crc32(data))


def test_everything_comes_back(model, saved):
    back = loaded(*saved)
    for name in ("recipe", "classes", "label", "weight", "offset", "format", "config"):
        assert getattr(back, name) == getattr(model, name)
    assert (back.class_weights, back.summary) == ((1, 2, 0.5), model.summary)
    assert back.stream.keys() == model.stream.keys()
    for name, array in model.stream.items():
        np.testing.assert_array_equal(back.stream[name], array, strict=True)
    assert np.array_equal(back.model.coef, model.model.coef)
    assert np.array_equal(back.predict_proba(TABLE), model.predict_proba(TABLE))


def test_the_layout_is_as_documented_and_holds_no_raw_values(saved):
    data, _ = saved
    header, arrays = parts(data)
    assert sealed(header, arrays) == data
    (n_keys,) = header["arrays"][0]["shape"]
    assert header["arrays"][1] == {"name": "weights", "dtype": "<f8", "shape": [n_keys + 1, 3]}
    assert struct.unpack_from("<3d", arrays, 8 * n_keys) == (0.25, 0, -1 / 3)
    assert b"secret" not in data and b"123456" not in data


@pytest.mark.parametrize("classes", [(0, 1), (False, True), (-1.0, 1.0), ("1", 2)])
def test_classes_keep_their_types(tmp_path, classes):
    ClickModel(None, Model(np.zeros((0, 1)), np.zeros(1)), classes).save(tmp_path / "m")
    back = load(tmp_path / "m")
    assert repr(back.classes_.tolist()) == repr(list(classes))
    assert back.predict_one({3: 1.0}) == 0.5


def test_every_truncation_is_named(saved):
    data, path = saved
    for size in [*range(1, 40), *range(40, len(data), 13), len(data) - 1]:
        with pytest.raises(ValueError, match=r"model\.clk is truncated"):
            loaded(data[:size], path)


def test_every_changed_byte_is_noticed(saved):
    data, path = saved
    for at in range(0, len(data), 3):
        changed = bytearray(data)
        changed[at] ^= 1 << at % 8
        with pytest.raises(ValueError, match=r"model\.clk (is|has) "):
            loaded(changed, path)


def test_other_files_and_newer_ones(saved):
    data, path = saved
    for other, message in [
        (b"", "is empty"),
        (b"click,site\n1,a\n", "is not a clicklogit model"),
        (data + b"\n", "is damaged"),
        (sealed(*parts(data), version=4), "version 4, which is newer.*upgrade"),
        (sealed(b"[" * 100_000, b""), "is damaged"),
        (data[:16] + struct.pack("<Q", 2**62) + data[24:], "is truncated"),
    ]:
        with pytest.raises(ValueError, match=message):
            loaded(other, path)


def with_value(header, place, value):
    *parents, last = place
    inner = header
    for key in parents:
        inner = inner[key]
    inner[last] = value
    return header


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["classes"], list(range(10_001)), "10,000 classes"),
        (["arrays", 1, "shape"], [2**40], "claims more bytes"),
        (["arrays", 1, "dtype"], "|O", "impossible"),
        (["recipe", "bits"], 64, "bits must be"),
        (["recipe", "hash"], 4, "newer"),
        (["recipe", "transforms", 0, "column"], "nope", "'nope' has no 'value' transform"),
        (["recipe", "transforms", 1, "edges"], [2, 1], "rising edges"),
        (["recipe", "transforms", 2, "scale"], 0, "positive scale"),
        (["recipe", "terms", 0, "transforms"], [0, 2], "crosses a linear transform"),
    ],
)
def test_a_false_claim_under_a_good_checksum(saved, place, value, message):
    header, arrays = parts(saved[0])
    with pytest.raises(ValueError, match=message):
        loaded(sealed(with_value(header, place, value), arrays), saved[1])


def test_a_key_that_is_there_twice(saved):
    header, arrays = parts(saved[0])
    with pytest.raises(ValueError, match="a key is there twice"):
        loaded(sealed(header, arrays[8:16] + arrays[8:]), saved[1])


def places(node, above=()):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield (*above, key)
        yield from places(node[key], (*above, key))


def assert_works_or_is_refused(data, path):
    try:
        back = loaded(data, path)
    except ValueError as error:
        assert str(error).startswith(str(path))
        return
    row = dict.fromkeys(back.recipe.names, 10**9) if back.recipe else {0: 1}
    served = list(back.predict_one(row).values())
    assert sum(served) == pytest.approx(1)
    if back.recipe:
        np.testing.assert_allclose(back.predict_proba([row])[0], served)


@pytest.mark.parametrize(
    "value",
    [None, True, 0, -1, 10**400, 0.5, np.nan, "", "site", "time", "<i8", "\ud800", [], [[]], {}],
    ids=lambda value: ascii(value)[:8],
)
def test_any_field_changed_gives_a_working_model_or_a_clear_error(saved, value):
    released = [VERSION_1 / "sgd.clk", VERSION_1.with_name("version2") / "hashed.clk"]
    for version, data in enumerate([*map(Path.read_bytes, released), saved[0]], 1):
        for place in places(parts(data)[0]):
            header, arrays = parts(data)
            changed = sealed(with_value(header, place, value), arrays, version)
            assert_works_or_is_refused(changed, saved[1])


@given(st.data(), st.binary(max_size=16))
def test_any_arrays_give_a_working_model_or_a_clear_error(saved, data, noise):
    header, arrays = parts(saved[0])
    at = data.draw(st.integers(0, len(arrays) - len(noise)))
    changed = arrays[:at] + noise + arrays[at + len(noise) :]
    assert_works_or_is_refused(sealed(header, changed), saved[1])


def test_weights_that_could_not_be_loaded_are_not_saved(model, tmp_path):
    broken = replace(model, model=Model(model.model.coef, np.full(3, np.nan)))
    with pytest.raises(ValueError, match="not all finite"):
        broken.save(tmp_path / "model.clk")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_alone(model, tmp_path, monkeypatch, failure):
    path = tmp_path / "model.clk"
    path.write_bytes(b"old")

    def fail(_):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)) as caught:
        model.save(path)
    assert not isinstance(failure, OSError) or str(caught.value).endswith(f"left: {str(path)!r}")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


@posix
@pytest.mark.parametrize("handler", ["SIG_IGN", "SIG_DFL"], ids=["refused", "killed"])
def test_running_out_of_room_in_mid_write(saved, tmp_path, handler):
    path = tmp_path / "model.clk"
    path.write_bytes(saved[0])
    program = f"""
import resource, signal, clicklogit
model = clicklogit.load("model.clk")
signal.signal(signal.SIGXFSZ, signal.{handler})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
model.save("model.clk")
"""
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert run.returncode < 0 if handler == "SIG_DFL" else b"large: 'model.clk'" in run.stderr
    assert path.read_bytes() == saved[0]


@posix
def test_saving_keeps_a_link_and_its_target_s_mode(model, tmp_path):
    target, link = tmp_path / "monday.clk", tmp_path / "latest.clk"
    target.touch(0o600)
    link.symlink_to(target)
    model.save(link)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert load(target).classes == model.classes


def test_a_missing_folder_is_named(model, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.+model\.clk'$"):
        model.save(tmp_path / "nowhere" / "model.clk")
