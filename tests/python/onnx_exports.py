"""Exports through ONNX's checker and ONNX Runtime, against the framework's own results."""

import json
import re

import onnx
import torch
from backends import assert_close, run_pytorch
from mxnet_draws import draw_all
from onnx_models import oracle, reference_oracle
from test_mxnet_operators import CASES as MXNET_CASES
from test_mxnet_operators import recorded
from torch.utils._pytree import tree_leaves

import tensorkiln as tk

OLDEST, NEWEST = 9, 25


def export_from(opset, engine, path):
    """Where that opset is refused, the one that the refusal names must do."""
    try:
        tk.export_onnx(engine, path, opset=opset)
    except tk.UnsupportedError as error:
        later = re.search(r"can be written from opset (\d+)", str(error))
        if later is None:
            raise
        assert int(later[1]) > opset
        tk.export_onnx(engine, path, opset=int(later[1]))


def operators_in(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def runner(path, by_reference=False):
    """A function from the flat inputs to the flat outputs."""
    onnx.checker.check_model(path, full_check=True)
    names = [port.name for port in onnx.load(path, load_external_data=False).graph.input]
    run = reference_oracle(onnx.load(path)) if by_reference else oracle(path)

    def call(*inputs):
        feed = {name: x.numpy() for name, x in zip(names, inputs, strict=True)}
        return [torch.tensor(result) for result in run(feed)]

    return call


def tensors_in(nested):
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


def compare(path, model, *draws, bound=1e-5, by_reference=False):
    run = runner(path, by_reference)
    assert draws
    for inputs in draws:
        expected = tensors_in(run_pytorch(model, *inputs))
        assert_close(run(*tensors_in(inputs))[: len(expected)], expected, bound)


def check_model(
    model, examples, draws, folder, opsets=(OLDEST, NEWEST), by_reference=False, **options
):
    engine = tk.compile(model, examples, target="cpu", fallback=False, check=False, **options)
    for opset in opsets:
        export_from(opset, engine, folder / "model.onnx")
        compare(folder / "model.onnx", model, *draws, by_reference=by_reference)


def check_row(case, folder, opsets=(OLDEST, NEWEST)):
    by_reference = case.name == "neg-special"  # ONNX Runtime's Erf turns NaN into a number.
    check_model(case.make_model(), case.inputs(), [case.inputs()], folder, opsets, by_reference)


def check_mxnet_case(name, folder, opsets=(OLDEST, NEWEST)):
    case, symbol = MXNET_CASES[name], folder / "case-symbol.json"
    symbol.write_text(json.dumps(case["symbol"]))
    examples, weights = draw_all("example", case["inputs"]), draw_all(name, case["weights"])
    engine = tk.compile(symbol, examples, params=weights, shapes=case["ranges"], target="cpu")
    inputs = draw_all(name, case["inputs"])
    for opset in opsets:
        export_from(opset, engine, folder / "model.onnx")
        run = runner(folder / "model.onnx")
        results = run(*(torch.tensor(inputs[port.name]) for port in engine.inputs))
        assert_close(results, [recorded(*place) for place in case["results"]])
