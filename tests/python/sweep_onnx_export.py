"""Every row of the operator table and every recorded MXNet case, through ONNX Runtime."""

import pytest
import torch
import torchvision
from backends import relative_error, run_pytorch
from onnx_exports import MXNET_CASES, NEWEST, OLDEST, check_mxnet_case, check_row, runner
from operator_cases import CASES
from test_onnx_export import check_ranges
from test_onnx_models import segmenter
from test_raising import bert, check_same_kernels, resnet, vit

import tensorkiln as tk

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


def test_a_model_over_2_gb_goes_out_and_comes_back(tmp_path):
    model, path = torchvision.models.vit_h_14(image_size=56).eval(), tmp_path / "vit.onnx"
    torch.nn.init.normal_(model.heads.head.weight)  # It starts as zeros.
    tk.export_onnx(model, path, torch.randn(1, 3, 56, 56))
    assert (tmp_path / "vit.onnx.data").stat().st_size > 2**31
    x = torch.randn(1, 3, 56, 56)
    expected = run_pytorch(model, x)
    del model
    assert relative_error(runner(path)(x)[0], expected) < 1e-3
    assert relative_error(tk.compile(path, target="cpu", check=False)(x), expected) < 1e-3
