"""`verify` must stay quiet on right engines of operators and models: `make test-verify`."""

import contextlib

import onnx_suite
import pytest
from architectures import reference
from operator_cases import CASES

import tensorkiln as tk

MODELS = {
    "timm": ["resnet50", "densenet121", "efficientnet_b0", "convnext_atto", "vit_tiny_patch16_224"],
    "transformers": ["bert", "gpt2", "llama", "t5"],
}


@pytest.mark.parametrize("row", CASES, ids=lambda row: row.name)
def test_an_operator(row, backend):
    model = row.make_model()
    report = tk.verify(backend.compile(model, row.inputs()), model, row.inputs())
    assert report.ok, report
    assert not any("could not run" in note for note in report.notes), report


@pytest.mark.parametrize(("library", "name"), [(k, name) for k in MODELS for name in MODELS[k]])
def test_a_model(library, name, backend):
    seeded = reference(library, name)
    report = tk.verify(seeded.compile(backend), seeded.model, seeded.inputs)
    assert report.ok, report
    assert len(report.operators) >= 10


@pytest.mark.parametrize("case", onnx_suite.cases("node"), ids=lambda case: case.name)
def test_a_case_of_onnxs_suite(case, capfd):
    """Against ONNX's own results, since ONNX Runtime misses some of them."""
    if reason := case.reason_left_out():
        pytest.skip(reason)
    inputs, expected = case.data_sets()[0]
    try:
        engine = tk.compile(case.model(), tuple(inputs), target="cpu", check=False)
    except tk.UnsupportedError as error:
        pytest.skip(f"it needs an input's values to be compiled: {error}")
    if case.name == "test_averagepool_2d_ceil_last_window_starts_on_pad":
        expected = None  # Its result has four digits, so ONNX Runtime stands in.
    for other in (expected, "self"):
        report = tk.verify(engine, case.model(), tuple(inputs), other)
        assert report.ok, report
    with contextlib.suppress(tk.InputError):  # The file may not state its shapes.
        tk.compile(case.model(), target="cpu")
    assert "disagree" not in capfd.readouterr().err
