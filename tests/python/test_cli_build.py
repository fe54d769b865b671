"""`tensorkiln build`, from a model's files to an engine with no Python."""

import numpy as np
import pytest
from test_cli import report, tensorkiln
from test_mxnet_files import IMAGE, KNOWN, RECORDED, assert_matches

import tensorkiln as tk

SYMBOL = RECORDED / "module-symbol.json"


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_build_then_run():
    shape = "data=1..4@2,3,side=2..14/4,5"
    built = report("build", SYMBOL, "-o", "a.kiln", "--shape", shape, "--metadata", "by=a=b")
    assert built["inputs"][0]["shape"][0] == {"min": 1, "max": 4, "opt": 2}
    assert tk.load("a.kiln").metadata == {"by": "a=b"}
    np.save("x.npy", IMAGE)
    tensorkiln("run", "a.kiln", "x.npy", "-o", "y.npy")
    assert_matches(np.load("y.npy"), KNOWN["module"])


def test_the_options_have_pythons_names():
    options = ["--shape", "2,3,6,5", "--type", "data=float16", "--precision", "fp16"]
    options += ["--params", RECORDED / "module-0003.params", "--target", "cuda", "--tune", "none"]
    options += [
        "--outputs",
        "pool",
        "--outputs",
        "fc",
        "--output-names",
        "a",
        "--output-names",
        "b",
    ]
    assert report("build", SYMBOL, "-o", "a.kiln", *options)["target"] == "cuda"
    results = tk.load("a.kiln", target="cpu").run({"data": IMAGE.astype("float16")})
    assert_matches(results["b"], KNOWN["module_fc"].astype("float16"), 5e-3)


def test_inspect_shows_a_models_nodes():
    found = report("inspect", SYMBOL, "--shape", "data=2,3,6,5", "--target", "cuda")
    calls = {(call["call"], call["module"]) for step in found["steps"] for call in step["calls"]}
    assert ("mxnet::Convolution", "conv") in calls


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([SYMBOL], 2, "--output is required"),
        ([SYMBOL, "-o", "a.kiln", "--shape", "data=1-4,3"], 2, "an axis must be"),
        ([SYMBOL, "-o", "a.kiln", "--type", "data=half"], 2, "must be one of"),
        ([SYMBOL, "-o", "a.kiln"], 1, "does not state the shape of the input 'data'"),
        (["absent.onnx", "-o", "a.kiln"], 1, "cannot open absent.onnx"),
    ],
)
def test_failures(arguments, status, cause):
    assert cause in tensorkiln("build", *arguments, status=status).stderr
