"""ONNX files as they come: in every encoding of their weights, damaged, or with parts missing."""

import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import assert_same, build, compare, floats, ints, normal, oracle, parse
from test_cli import tensorkiln

import tensorkiln as tk

X = {"x": normal(2, 64)}


def layer():
    text = "g (float[n, 64] x) => (float[n, 32] y) { p = MatMul(x, w) s = Add(p, b) y = Relu(s) }"
    return parse(text, w=normal(64, 32), b=normal(32))


def save_external(folder, location="weights.bin"):
    folder.mkdir(exist_ok=True)
    path = folder / "model.onnx"
    onnx.save(layer(), path, save_as_external_data=True, location=location, size_threshold=0)
    return path


def set_entry(path, key, value):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = value if entry.key == key else entry.value
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize("name", ["MODEL.ONNX", "no extension", "модель 模型.bin"])
def test_a_file_is_known_by_its_content(tmp_path, name):
    model = layer()
    model.graph.node[0].name = "слой 1"
    (tmp_path / name).write_bytes(model.SerializeToString())
    engine = compare(tmp_path / name, X)
    engine.save(tmp_path / "saved.kiln")
    assert "слой 1" in str(tk.load(tmp_path / "saved.kiln").plan)


@pytest.mark.parametrize("is_raw", [False, True])
@pytest.mark.parametrize("element", [*range(1, 8), *range(9, 14), *range(16, 27)])
def test_every_type_of_weight_in_either_encoding(element, is_raw):
    dtype = helper.tensor_dtype_to_np_dtype(element)
    values = np.array([1, 0.5, -2, 3, -0.0, 1.5, 100], np.float64).astype(np.float32)
    values = (abs(values) + 1 if element == TensorProto.FLOAT8E8M0 else values).astype(dtype)
    model = parse("g () => (double[7] y) { y = Cast<to=11>(w) }", 25)
    model.graph.initializer.append(
        numpy_helper.from_array(values, "w")
        if is_raw
        else helper.make_tensor("w", element, [7], values)
    )
    stored = numpy_helper.to_array(model.graph.initializer[0])
    np.testing.assert_array_equal(build(model)(), stored.astype(np.float64))


@pytest.mark.parametrize("is_raw", [False, True])
def test_large_weights_in_initializers_and_in_nodes(is_raw, tmp_path):
    weights = normal(600, 500)
    stored = helper.make_tensor(
        "w", 1, weights.shape, weights.tobytes() if is_raw else weights.flat, is_raw
    )
    model = parse("g () => (float[] y) { y = Add(w, v) }")
    model.graph.initializer.append(stored)
    model.graph.node.insert(0, helper.make_node("Constant", [], ["v"], value=stored))
    onnx.save(model, tmp_path / "large.onnx")
    np.testing.assert_array_equal(build(tmp_path / "large.onnx")(), weights * 2)


@pytest.mark.parametrize("places", [ints(1, 5), ints(0, 1, 1, 2).reshape(2, 2)])
def test_sparse_weights(places):
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    parts = numpy_helper.from_array(floats(4, 7), "w"), numpy_helper.from_array(places)
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert build(model)(np.ones((2, 3), np.float32)).tolist() == [[1, 5, 1], [1, 1, 8]]


def test_external_data(tmp_path, monkeypatch):
    (tmp_path / "the data").mkdir()
    path = save_external(tmp_path, "the data/weights.bin")
    expected = compare(path, X)(**X)
    set_entry(path, "location", "the data\\weights.bin")
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(build("model.onnx")(**X), expected)
    with pytest.raises(tk.FormatError, match="a model in memory has no folder"):
        build(onnx.load(path, load_external_data=False))


def test_the_command_builds_an_engine(tmp_path):
    path = save_external(tmp_path)
    tensorkiln("build", path, "-o", tmp_path / "m.kiln", "--shape", "x=1..4,64", "--target", "cpu")
    engine = tk.load(tmp_path / "m.kiln")
    assert engine.inputs[0].shape == ((1, 4), 64)
    assert_same([engine(**X)], oracle(path)(X))
    assert "onnx::Softmax (opset>=13)" in tensorkiln("ops").stdout


def test_external_data_in_a_download_cache(tmp_path):
    path = save_external(tmp_path / "blobs")
    expected = build(path)(**X)
    (tmp_path / "snapshot").mkdir()
    for name, blob in (("model.onnx", "1f"), ("weights.bin", "2e")):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{blob}")
    np.testing.assert_array_equal(build(tmp_path / "snapshot" / "model.onnx")(**X), expected)


@pytest.mark.parametrize(
    "location", ["../secret", "a/../../secret", "{root}/secret", "link", "up/secret"]
)
def test_external_data_stays_in_the_models_folder(tmp_path, location):
    path = save_external(tmp_path / "model")
    (tmp_path / "secret").write_bytes((path.parent / "weights.bin").read_bytes())
    (path.parent / "link").symlink_to("../secret")
    (path.parent / "up").symlink_to("..")
    set_entry(path, "location", location.format(root=tmp_path))
    with pytest.raises(tk.FormatError, match=r"model\.onnx.*'w'.*outside the model's folder"):
        build(path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path, data: data.unlink(), r"weights\.bin is missing"),
        (
            lambda path, data: data.write_bytes(data.read_bytes()[:999]),
            r"weights\.bin is cut short",
        ),
        (
            lambda path, data: data.write_text("version https://git-lfs.github.com/spec/v1\n"),
            "Git LFS pointer",
        ),
        (lambda path, data: set_entry(path, "offset", str(2**62)), "is cut short"),
        (lambda path, data: set_entry(path, "offset", "-8"), "has the offset '-8'"),
        (
            lambda path, data: set_entry(path, "length", "12"),
            "has 12 bytes, where its shape needs 8192",
        ),
        (
            lambda path, data: path.write_text("version https://git-lfs.github.com/spec/v1\n"),
            "Git LFS pointer",
        ),
        (lambda path, data: path.write_text("\ufeff<!DOCTYPE html>\r\n<html>"), "HTML page"),
        (lambda path, data: path.write_bytes(b""), "it is empty"),
        (lambda path, data: path.write_bytes(path.read_bytes()[:99]), "cut short after 99 bytes"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, spoil, cause):
    path = save_external(tmp_path)
    spoil(path, tmp_path / "weights.bin")
    with pytest.raises(tk.FormatError, match=f"{re.escape(str(path))}.*{cause}"):
        build(path)


@pytest.mark.parametrize("sizes", [[2**40, 2**10], [2**62, 4], [-1, 32], [64, 33]])
def test_a_shape_is_checked_against_its_data_before_any_allocation(sizes):
    model = layer()
    model.graph.initializer[0].dims[:] = sizes
    with pytest.raises(tk.FormatError, match=r"the tensor 'w': it has (8192 bytes|the impossible)"):
        build(model)


def test_a_file_cut_anywhere_is_refused(tmp_path):
    whole = parse(
        "g (float[2] x) => (float[2] y) { y = Add(x, w) }", w=floats(1, 2)
    ).SerializeToString()
    path = tmp_path / "cut.onnx"
    for length in range(1, len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(tk.FormatError, match=r"cut\.onnx.*(cut short|not an ONNX model)"):
            build(path)


# The peak is read while only the importer has run: the model's one operator has no converter.
MEASURE = """
import re, sys, tensorkiln as tk
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
before = peak()
try: tk.compile(sys.argv[1], target="cpu")
except tk.UnsupportedError: print(peak() - before)
"""


@pytest.mark.parametrize("encoding", ["raw", "floats", "external"])
def test_reading_takes_less_than_twice_the_files_size(tmp_path, encoding):
    weights = np.ones(6 << 20, np.float32)
    model = parse("g () => (float[] y) { y = NoSuchOperator(w) }", w=weights)
    if encoding == "floats":
        model.graph.initializer[0].ClearField("raw_data")
        model.graph.initializer[0].float_data.extend([1.0] * weights.size)
    onnx.save(model, tmp_path / "big.onnx", save_as_external_data=encoding == "external")
    command = [sys.executable, "-c", MEASURE, tmp_path / "big.onnx"]
    growth = int(subprocess.run(command, capture_output=True, check=True).stdout)
    assert weights.nbytes / 2 < growth < weights.nbytes * 2
