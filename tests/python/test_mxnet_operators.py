"""MXNet's operators against results that tests/mxnet/record.py took from MXNet 1.9.1."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from backends import assert_close
from mxnet_draws import draw_all

import tensorkiln as tk

RECORDED = Path(__file__).parents[1] / "mxnet" / "recorded"
CASES = json.loads(gzip.decompress((RECORDED / "cases.json.gz").read_bytes()))
RESULTS = gzip.decompress((RECORDED / "results.gz").read_bytes())


def recorded(start, dtype, shape):
    return torch.tensor(np.frombuffer(RESULTS, dtype, int(np.prod(shape)), start).reshape(shape))


@pytest.mark.parametrize("family", sorted({name.split("-")[0] for name in CASES}))
def test_recorded_cases(family, backend, tmp_path):
    failures = []
    for name in (name for name in CASES if name.split("-")[0] == family):
        try:
            check_case(name, backend, tmp_path / "case-symbol.json")
        except (AssertionError, tk.Error) as error:
            failures.append(f"{name}: {error}")
    assert not failures, "\n".join(failures)


def check_case(name, backend, path):
    case = CASES[name]
    path.write_text(json.dumps(case["symbol"]))
    engine = backend.compile(
        path,
        draw_all("example", case["inputs"]),
        params=draw_all(name, case["weights"]),
        shapes=case["ranges"],
    )
    inputs = draw_all(name, case["inputs"])
    results = backend.run(engine, *(torch.tensor(inputs[port.name]) for port in engine.inputs))
    assert_close(
        list(results) if isinstance(results, tuple) else [results],
        [recorded(*place) for place in case["results"]],
        5e-3 if backend.precision == "fp16" else 1e-5,
    )


def test_every_converter_has_a_case():
    tested = {node["op"] for case in CASES.values() for node in case["symbol"]["nodes"]}
    ours = {row.name.removeprefix("mxnet::") for row in tk.operators("mxnet") if not row.user}
    # MXNet writes an operator's present name, whichever of its others a file had. Only its GPU
    # builds have CuDNNBatchNorm, which test_mxnet_files.py covers.
    aliases = json.loads((RECORDED / "aliases.json").read_text())
    assert {aliases.get(name, name) for name in ours} == tested - {"null"} | {"CuDNNBatchNorm"}
