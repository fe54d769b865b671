"""Every operator case for every release of TensorRT, and real builds with TensorRT-RTX."""

import pytest
from onnx_cases import FAMILIES
from operator_cases import CASES
from tensorrt_checks import (
    HAS_RTX,
    MXNET_CASES,
    MxnetRow,
    OnnxRow,
    Row,
    build_with_rtx,
    run_for_every_release,
    saved,
)

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
ROWS = [
    *(pytest.param(Row(case), id=f"aten-{case.name}") for case in CASES),
    *(pytest.param(MxnetRow(name), id=f"mxnet-{name}") for name in MXNET_CASES),
    *(pytest.param(OnnxRow(row), id=f"onnx-{row}") for rows in FAMILIES.values() for row in rows),
]


@pytest.mark.parametrize("row", ROWS)
def test_row(row, tmp_path):
    for path, bound in saved(row, tmp_path):
        run_for_every_release(row, path, bound)
        if HAS_RTX:
            build_with_rtx(path)
