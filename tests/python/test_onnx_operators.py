"""ONNX's operators against ONNX Runtime."""

import numpy as np
import pytest
from onnx.helper import np_dtype_to_tensor_dtype
from onnx.reference import ReferenceEvaluator
from onnx_cases import FAMILIES, ONLY_IN_FP32
from onnx_models import build, one_node
from packaging.specifiers import SpecifierSet

import tensorkiln as tk

# Small enough for many processes to share them evenly.
GROUPS = {
    f"{name}-{start}": rows[start : start + 20]
    for name, rows in FAMILIES.items()
    for start in range(0, len(rows), 20)
}


@pytest.mark.parity
@pytest.mark.parametrize("group", GROUPS)
def test_agrees_with_onnx_runtime(group, parity_backend, subtests):
    for row in GROUPS[group]:
        if parity_backend.precision != "fp32" and ONLY_IN_FP32.intersection(row.operators):
            continue
        with subtests.test(str(row)):
            row.case().check(parity_backend)


@pytest.mark.parity
def test_every_converter_has_a_row_within_its_opsets():
    """Other domains are at version 1."""
    rows = [row for family in FAMILIES.values() for row in family]
    tested = {
        (key, row.opset if key.startswith("onnx::") else 1) for row in rows for key in row.operators
    }
    assert [
        entry
        for entry in tk.operators("onnx")
        if not entry.user
        and not any(
            key == entry.name and str(opset) in SpecifierSet(entry.versions["opset"])
            for key, opset in tested
        )
    ] == []


def test_a_near_tie_in_a_symmetric_resize_goes_as_in_the_reference():
    feed = {"x": np.arange(7, dtype=np.float32)}
    node = 'y = Resize<coordinate_transformation_mode="half_pixel_symmetric">(x, "", s)'
    model = one_node(node, 19, feed, {"s": np.float32([0.6])})
    (expected,) = ReferenceEvaluator(model).run(None, feed)
    np.testing.assert_array_equal(build(model)(feed["x"]), expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_bit_cast_agrees_with_numpy(dtype):
    whole = np.dtype(f"i{np.dtype(dtype).itemsize}")
    patterns = np.frombuffer(np.random.default_rng(0).bytes(4000), whole)
    info = np.finfo(dtype)
    edges = np.array(
        [0, -0.0, np.inf, -np.inf, info.max, info.tiny, info.smallest_subnormal, 1 - info.epsneg],
        dtype,
    )
    values = np.concatenate([patterns.view(dtype), edges])
    values = values[~np.isnan(values)]
    for x, to in ((values, whole), (values.view(whole), np.dtype(dtype))):
        model = one_node(f"y = BitCast<to={np_dtype_to_tensor_dtype(to)}>(x)", 26, {"x": x}, {})
        assert build(model)(x).tobytes() == x.tobytes()
