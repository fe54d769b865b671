"""Writes the fuzzers' seeds, a folder for each reader, from the cases of the other tests."""

import gzip
import io
import json
import struct
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from edges import PART_SEPARATOR, at_edges
from PIL import Image

TESTS = Path(__file__).parents[1]
sys.path += [str(TESTS / "python"), str(TESTS / "mxnet")]

from engine_sections import read_sections  # noqa: E402
from mxnet_draws import draw_all  # noqa: E402
from onnx_cases import FAMILIES  # noqa: E402
from onnx_models import one_node, parse  # noqa: E402

import tensorkiln as tk  # noqa: E402

RECORDED = TESTS / "mxnet" / "recorded"
LARGEST_SEED = 6000
MXNET_TYPES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]


def with_open_axis(model: onnx.ModelProto, axis: int) -> onnx.ModelProto:
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    for size in opened.graph.input[0].type.tensor_type.shape.dim[axis:][:1]:
        size.dim_param = "n"
    return opened


def onnx_models() -> Iterator[onnx.ModelProto]:
    """A model for each set of operators and attributes in the table of cases."""
    kinds = set()
    for row in (row for family in FAMILIES.values() for row in family):
        model = one_node(row.text, row.opset, row.inputs, row.weights)
        nodes = model.graph.node
        kind = str([(n.op_type, len(n.input), [a.name for a in n.attribute]) for n in nodes])
        if kind not in kinds:
            kinds.add(kind)
            yield model


def onnx_files() -> Iterator[bytes]:
    for number, model in enumerate(onnx_models()):
        yield model.SerializeToString()
        if number % 2 == 0:
            yield with_open_axis(model, 0 if number % 4 else -1).SerializeToString()

    text = """
        g (float[2, 3] x) => (float[2, 3] y) { t = my.F<k = 1>(x) u = Add(t, w) y = Mul(u, s) }
        <domain: "my", opset_import: ["" : 18]> F<k>(a) => (b) { b = Softmax<axis: int = @k>(a) }"""
    model = parse(text, domains=["my"], w=np.ones(3, np.float32))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "net.data", 4, 12)
    model.graph.initializer[0].ClearField("raw_data")
    values = onnx.numpy_helper.from_array(np.float32([1, 2]), "s")
    places = onnx.numpy_helper.from_array(np.int64([0, 4]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [2, 3]))
    yield model.SerializeToString()


def engine_files() -> Iterator[bytes]:
    """Most have a range, since a wrong size that varies is the harder one to refuse."""
    graphs = set()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "net.kiln"
        for number, model in enumerate(onnx_models()):
            axis = -(number % 2)
            sizes = [size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim]
            text = [str(size) for size in sizes]
            if sizes and sizes[axis] > 1:
                text[axis] = f"{sizes[axis] - 1}..{sizes[axis] + 1}@{sizes[axis]}"
            options: dict[str, Any] = {"target": "cpu", "check": False, "log_level": "error"}
            try:
                ranged = with_open_axis(model, axis)
                engine = tk.compile(ranged, shapes={0: ",".join(text)}, **options)
            except tk.Error:
                engine = tk.compile(model, **options)
            engine.save(path)
            sections = read_sections(path)
            operators = str([each.get("op") for each in json.loads(sections[1])["definitions"]])
            if operators not in graphs:
                graphs.add(operators)
                yield PART_SEPARATOR.join(sections)
        yield path.read_bytes()


def params_file(arrays: dict[str, np.ndarray]) -> bytes:
    parts = [struct.pack("<3Q", 0x112, 0, len(arrays))]
    for array in arrays.values():
        flag = MXNET_TYPES.index(array.dtype.name)
        header = (0xF993FACA, 0, array.ndim, *array.shape, 1, 0, flag)
        parts.append(struct.pack(f"<Iii{array.ndim}qiii", *header) + array.tobytes())
    parts.append(struct.pack("<Q", len(arrays)))
    parts += [struct.pack("<Q", len(name)) + name.encode() for name in arrays]
    return b"".join(parts)


def mxnet_files() -> Iterator[bytes]:
    kinds = set()
    for name, case in json.loads(
        gzip.decompress((RECORDED / "cases.json.gz").read_bytes())
    ).items():
        nodes = case["symbol"]["nodes"]
        kind = str([(n["op"], sorted(n.get("attrs", ()))) for n in nodes if n["op"] != "null"])
        if kind in kinds:
            continue
        kinds.add(kind)
        inputs = draw_all(name, case["inputs"])
        shapes = {key: ",".join(map(str, array.shape)) for key, array in inputs.items()}
        lines = [f"{key}:{text}" for key, text in (shapes | (case["ranges"] or {})).items()]
        symbol = json.dumps(case["symbol"], separators=(",", ":")).encode()
        weights = params_file(draw_all(name, case["weights"]))
        yield PART_SEPARATOR.join([symbol, weights, "\n".join(lines).encode()])


def saved(save: Any, *args: object, **kwargs: object) -> bytes:
    file = io.BytesIO()
    save(file, *args, **kwargs)
    return file.getvalue()


def array_files() -> Iterator[bytes]:
    grid = np.arange(6).reshape(2, 3)
    arrays = [grid.astype(code) for code in ("?", "u1", "<f2", ">f4", ">i8")]
    arrays += [grid.T, grid[:0], np.array(1.5)]
    files = [saved(np.save, array) for array in arrays]
    yield from files
    yield PART_SEPARATOR.join(files[4:6])
    yield saved(np.lib.format.write_array, grid, version=(3, 0))
    for save in (np.savez, np.savez_compressed):
        yield saved(save, x=grid, y=grid.T)


def shape_texts() -> Iterator[bytes]:
    for text in ("2,3,8,8", "1..32,3,8,8", "n=1..8@2, 4, s=32..128/32@64, s=32..128/32", "4", ""):
        yield f"{text}\n{text}".encode()


def image_files() -> Iterator[bytes]:
    picture = Image.fromarray(np.arange(9 * 8 * 3, dtype=np.uint8).reshape(9, 8, 3))
    turned = Image.Exif()
    turned[0x112] = 6
    for kind in ("PNG", "JPEG", "BMP", "GIF", "PPM", "TGA"):
        for mode in ("RGB", "L"):
            yield saved(picture.convert(mode).save, kind)
    yield saved(picture.save, "JPEG", progressive=True, exif=turned)
    yield saved(picture.convert("P").save, "PNG")


SEEDS = {
    "arrays": array_files,
    "engine": engine_files,
    "image": image_files,
    "mxnet": mxnet_files,
    "onnx": onnx_files,
    "params": lambda: (path.read_bytes() for path in sorted(RECORDED.glob("*.params"))),
    "shapes": shape_texts,
}

if __name__ == "__main__":
    for reader in sys.argv[2:] or SEEDS:
        target = Path(sys.argv[1]) / reader
        target.mkdir(parents=True, exist_ok=True)
        seeds = [seed for seed in SEEDS[reader]() if len(seed) <= LARGEST_SEED]
        edges = at_edges(reader, seeds)
        for kind, inputs in (("seed", seeds), ("edge", edges)):
            for index, content in enumerate(inputs):
                (target / f"{kind}-{index}").write_bytes(content)
        print(f"{len(seeds)} seeds and {len(edges)} edges for {reader}")
