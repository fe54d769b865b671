"""Every operator case for every release of TensorRT, and real builds with TensorRT-RTX."""

import pytest
from operator_cases import CASES
from tensorrt_checks import MXNET_CASES, MxnetRow, Row, build_row, check_row, needs_rtx

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
ROWS = [
    *(pytest.param(Row(case), id=f"aten-{case.name}") for case in CASES),
    *(pytest.param(MxnetRow(name), id=f"mxnet-{name}") for name in MXNET_CASES),
]


@pytest.mark.parametrize("row", ROWS)
def test_row_in_onnx_runtime(row, tmp_path):
    check_row(row, tmp_path)


@needs_rtx
@pytest.mark.parametrize("row", ROWS)
def test_row_builds(row, tmp_path):
    build_row(row, tmp_path)
