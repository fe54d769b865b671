"""Records what real MXNet gives, for the tests that run without it: `make record-mxnet`."""

import ctypes
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from grid import grid_cases
from mxnet_draws import draw, draw_all
from operators import operator_cases
from oracle import PUBLIC_FILES, RECORDER, Case, mx, run

FOLDER = Path(__file__).parent / "recorded"


def record_cases():
    """The symbols go in one JSON file, and the bytes of all the results in another file."""
    index, results = {}, bytearray()
    for case in grid_cases(small=True) + operator_cases():
        assert case.name not in index, case.name
        weights = case.weights()
        expected = case.expected(draw_all(case.name, case.inputs), draw_all(case.name, weights))
        places = []
        for array in expected:
            places.append((len(results), array.dtype.name, array.shape))
            results += array.tobytes()
        index[case.name] = {
            "symbol": json.loads(case.symbol.tojson(remove_amp_cast=False)),
            "inputs": case.inputs,
            "weights": weights,
            "ranges": case.ranges,
            "results": places,
        }
    (FOLDER / "cases.json.gz").write_bytes(gzip.compress(json.dumps(index).encode(), mtime=0))
    (FOLDER / "results.gz").write_bytes(gzip.compress(results, mtime=0))


def record_aliases():
    """Each other name that MXNet reads for an operator, with the one that it writes."""
    aliases = {}
    for name in mx.operator.get_all_registered_operators():
        handle, written = ctypes.c_void_p(), ctypes.c_char_p()
        mx.base.check_call(mx.base._LIB.NNGetOpHandle(name.encode(), ctypes.byref(handle)))
        mx.base._LIB.MXSymbolGetAtomicSymbolName(handle, ctypes.byref(written))
        if written.value.decode() != name and not name.startswith(("_np", "_sparse", "_random")):
            aliases[name] = written.value.decode()
    (FOLDER / "aliases.json").write_text(json.dumps(aliases, sort_keys=True) + "\n")


def record_checkpoint(image):
    data = mx.sym.var("data")
    net = mx.sym.Convolution(data, kernel=(3, 3), pad=(1, 1), num_filter=4, name="conv")
    net = mx.sym.Activation(mx.sym.BatchNorm(net, name="norm"), act_type="relu", name="relu")
    net = mx.sym.Pooling(net, global_pool=True, pool_type="avg", name="pool")
    net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=5, name="fc"), name="softmax")
    module = mx.mod.Module(net)
    module.bind([("data", image.shape)], [("softmax_label", image.shape[:1])])
    module.init_params(mx.init.Mixed([".*"], [_Drawn()]))
    module.save_checkpoint(str(FOLDER / "module"), 3)
    arguments, states = module.get_params()
    inner = net.get_internals()
    results = mx.sym.Group([net, inner["pool_output"], inner["fc_output"]])
    values = run(results, {"data": image}, {**arguments, **states})
    return dict(zip(["module", "module_pool", "module_fc"], values, strict=True))


class _Drawn(mx.init.Initializer):
    def __call__(self, name, array):
        kind = "uniform:0.5:1.5" if name.endswith(("_var", "_gamma")) else "weight"
        array[:] = draw(str(name), kind, array.shape)


class _TwoInputs(mx.gluon.HybridBlock):
    """It reads its second argument first, and so the file lists that one first."""

    def __init__(self):
        super().__init__(prefix="net_")
        with self.name_scope():
            self.conv = mx.gluon.nn.Conv2D(2, 3, in_channels=3)
            self.norm = mx.gluon.nn.BatchNorm(in_channels=2)
            self.dense = mx.gluon.nn.Dense(2, in_units=4)

    def hybrid_forward(self, ops, image, vector):
        features = self.norm(self.conv(image)).mean(axis=(2, 3))
        return self.dense(vector) + features, features


def record_values(*inputs):
    """Every value of the exported block, by the script that users get."""
    files = [FOLDER / "gluon-symbol.json", FOLDER / "gluon-0000.params"]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "inputs.npz", *inputs)
        arguments = [*files, Path(folder) / "inputs.npz", "-o", FOLDER / "gluon-values.npz"]
        subprocess.run([sys.executable, RECORDER, *arguments], check=True)


def record_export(image, vector):
    block = _TwoInputs()
    block.initialize()
    for name, parameter in block.collect_params().items():
        _Drawn()(name, parameter.data())
    block.hybridize()
    results = block(mx.nd.array(image), mx.nd.array(vector))
    block.export(str(FOLDER / "gluon"))
    record_values(image, vector)
    block.save_parameters(str(FOLDER / "save_parameters.params"))
    return {f"gluon_{index}": result.asnumpy() for index, result in enumerate(results)}


def record_layouts():
    """Arrays of every type and storage, and the values that MXNet reads back."""
    matrix = np.float32([[0, 1, 0], [0, 0, 0], [2, 0, 3], [0, 0, 0]])
    types = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64"]
    arrays = {name: mx.nd.array(matrix, dtype=name) for name in types}
    for storage in ("row_sparse", "csr"):
        arrays[storage] = mx.nd.array(matrix).tostype(storage)
        arrays[f"{storage}_zeros"] = mx.nd.sparse.zeros(storage, (2, 3))
    mx.nd.save(str(FOLDER / "storage.params"), arrays)
    with mx.np_shape():
        numpy_like = {"scalar": mx.nd.array(np.float32(2.5)), "after": mx.nd.array(matrix)}
        mx.nd.save(
            str(FOLDER / "numpy_shapes.params"), {"empty": mx.nd.zeros((0, 3)), **numpy_like}
        )
        values = {f"numpy_shapes_{name}": array.asnumpy() for name, array in numpy_like.items()}
    return values | {f"storage_{name}": array.asnumpy() for name, array in arrays.items()}


def record_public(folder):
    """What two files that are not ours give."""
    image, rows = draw("face", "normal", (1, 3, 15, 18)), draw("rows", "normal", (2, 6))
    symbol, arguments, states = mx.model.load_checkpoint(str(folder / "det1"), 1)
    faces = run(symbol, {"data": image}, {**arguments, **states})
    results = {f"det1_{index}": result for index, result in enumerate(faces)}
    old = Case("old", mx.sym.load(str(folder / "save_000800.json")), {"data": ("", rows.shape)})
    (results["old"],) = old.expected({"data": rows}, draw_all("old", old.weights()))
    np.savez(
        FOLDER / "public.npz",
        image=image,
        rows=rows,
        old_weights=json.dumps(old.weights()),
        **results,
    )


def main():
    FOLDER.mkdir(exist_ok=True)
    if PUBLIC_FILES.is_dir():
        record_public(PUBLIC_FILES)
    record_cases()
    record_aliases()
    image, vector = draw("image", "normal", (2, 3, 6, 5)), draw("vector", "normal", (2, 4))
    results = record_checkpoint(image) | record_export(image, vector) | record_layouts()
    np.savez(FOLDER / "files.npz", image=image, vector=vector, **results)


if __name__ == "__main__":
    main()
