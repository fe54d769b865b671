"""Every row of the operator table and every recorded MXNet case, through ONNX Runtime."""

import pytest
from onnx_exports import MXNET_CASES, NEWEST, OLDEST, check_mxnet_case, check_row
from operator_cases import CASES
from test_onnx_export import check_ranges
from test_onnx_models import segmenter
from test_raising import bert, check_same_kernels, resnet, vit

OPSETS = (OLDEST, 13, NEWEST)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_row(case, tmp_path):
    check_row(case, tmp_path, OPSETS)


@pytest.mark.parametrize("name", MXNET_CASES)
def test_mxnet_case(name, tmp_path):
    check_mxnet_case(name, tmp_path, OPSETS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("exporter", ["script", "dynamo", "ours"])
@pytest.mark.parametrize("make", [bert, vit, resnet])
def test_same_kernels(make, exporter, tmp_path):
    check_same_kernels(make, exporter, tmp_path)


def test_ranges_of_an_image(tmp_path):
    check_ranges(segmenter, "n=1..4,3,h=8..20,w=8..20", tmp_path)
