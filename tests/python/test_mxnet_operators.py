"""MXNet's operators against results that tests/mxnet/record.py took from MXNet 1.9.1."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from mxnet_draws import draw_all

import tensorkiln as tk

RECORDED = Path(__file__).parents[1] / "mxnet" / "recorded"
CASES = json.loads(gzip.decompress((RECORDED / "cases.json.gz").read_bytes()))
RESULTS = gzip.decompress((RECORDED / "results.gz").read_bytes())


def recorded(start, dtype, shape):
    return torch.tensor(np.frombuffer(RESULTS, dtype, int(np.prod(shape)), start).reshape(shape))


#: They give back their input, or what is known when the engine is built.
_VANISHING = """Dropout _copy BlockGrad MakeLoss make_loss LinearRegressionOutput
    MAERegressionOutput SVMOutput _arange _contrib_arange_like _full _ones _zeros ones_like
    zeros_like shape_array size_array _rnn_param_concat"""
VANISHING = [f"mxnet::{name}" for name in _VANISHING.split()]


def operators_in(recording):
    """Those that do more than prepare weights."""
    nodes, varies = recording["symbol"]["nodes"], []
    for node in nodes:
        is_input = node["op"] == "null" and node["name"] in recording["inputs"]
        varies.append(is_input or any(varies[entry[0]] for entry in node["inputs"]))
    names = {node["op"] for node, own in zip(nodes, varies, strict=True) if own}
    return (names | {node["op"] for node in nodes if f"mxnet::{node['op']}" in VANISHING}) - {
        "null"
    }


def case_of(name, path):
    recording = CASES[name]
    path.write_text(json.dumps(recording["symbol"]))
    return tk.testing.Case(
        sorted(f"mxnet::{name}" for name in operators_in(recording)),
        path,
        # Of an example, a file's reader sees only the type and the shape.
        lambda: draw_all(name, recording["inputs"]),
        reference=lambda **_: [recorded(*place) for place in recording["results"]],
        options={"params": draw_all(name, recording["weights"]), "shapes": recording["ranges"]},
        may_vanish=VANISHING,
    )


@pytest.mark.parity
@pytest.mark.parametrize("family", sorted({name.split("-")[0] for name in CASES}))
def test_recorded_cases(family, parity_backend, tmp_path, subtests):
    for name in (name for name in CASES if name.split("-")[0] == family):
        with subtests.test(name):
            case_of(name, tmp_path / "case-symbol.json").check(parity_backend)


@pytest.mark.parity
def test_every_converter_has_a_case():
    tested = set().union(*map(operators_in, CASES.values()))
    ours = {row.name.removeprefix("mxnet::") for row in tk.operators("mxnet") if not row.user}
    # MXNet writes an operator's present name, whichever of its others a file had. Only its GPU
    # builds have CuDNNBatchNorm, which test_mxnet_files.py covers.
    aliases = json.loads((RECORDED / "aliases.json").read_text())
    assert {aliases.get(name, name) for name in ours} == tested | {"CuDNNBatchNorm"}
