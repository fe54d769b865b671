"""Every operator case for every release of TensorRT, and through the real TensorRT-RTX."""

import re

import pytest
from onnx_cases import FAMILIES
from operator_cases import CASES
from tensorrt_checks import (
    HAS_RTX,
    MXNET_CASES,
    NO_GPU,
    OPSETS,
    MxnetRow,
    OnnxRow,
    Row,
    RtxOnce,
    RtxParser,
    build_with_rtx,
    load_with,
    run_for,
    saved,
)

import tensorkiln as tk

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
PYTORCH_ROWS = [pytest.param(Row(case), id=f"aten-{case.name}") for case in CASES]
FILE_ROWS = [
    *(pytest.param(MxnetRow(name), id=f"mxnet-{name}") for name in MXNET_CASES),
    *(pytest.param(OnnxRow(row), id=f"onnx-{row}") for rows in FAMILIES.values() for row in rows),
]
#: Of the releases with FP16 in the graph, the one that spells most and the one that spells least.
ENDS = ("7.0", "11.1")
BETWEEN = [release for release in OPSETS if release not in ENDS]
#: All that may keep a whole case out of the newest release.
EXCUSES = re.compile(
    r"does not compute in (float64|u?int8|u?int16|uint32|uint64)|depends on data|size from data"
    r"|order of equal elements|only on floating-point types|takes no empty tensor|up to 8 axes"
    r"|has no Bitwise|a zero point of 0|without both nearest and reflection"
)


def assert_left_out_for_a_reason(path):
    """Or else a target that took nothing would pass."""
    engine = tk.load(path, target="tensorrt:11.1", tune="none", log_level="error", **NO_GPU)
    for partition in engine.plan.partitions:
        for reason in partition.reason.splitlines()[1::2]:
            assert EXCUSES.search(reason), partition.reason


@pytest.mark.parametrize("row", [*PYTORCH_ROWS, *FILE_ROWS])
def test_row(row, tmp_path):
    """To save time, the rows of files are only parsed here, and planned for two releases."""
    rtx, in_fp32 = RtxOnce(), None
    for path, bound in saved(row, tmp_path):
        written = run_for(ENDS, row, path, bound)
        # FP16 leaves the ONNX of most rows as it is.
        if isinstance(row, Row) and written != in_fp32:
            run_for(BETWEEN, row, path, bound)
        in_fp32 = written
        if not written["11.1"]:
            assert_left_out_for_a_reason(path)
        if HAS_RTX and isinstance(row, Row):
            build_with_rtx(path, rtx)
        elif HAS_RTX:
            load_with(RtxParser(), path)


@pytest.mark.thorough
@pytest.mark.parametrize("row", [*PYTORCH_ROWS, *FILE_ROWS])
def test_the_rest_of_row(row, tmp_path):
    rtx = RtxOnce()
    for path, bound in saved(row, tmp_path):
        if path.stem == "fp16" or not isinstance(row, Row):
            run_for(BETWEEN, row, path, bound)
        if HAS_RTX and not isinstance(row, Row):
            build_with_rtx(path, rtx)
