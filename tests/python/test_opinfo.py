"""A seeded part of PyTorch's OpInfo samples. `make test-opinfo` runs them all."""

import random

import pytest
from backends import BACKENDS
from opinfo import OPERATORS, judge

#: Operators with many arguments and corner cases, all of whose samples must be taken.
CONVERTED = [
    "cumsum",
    "gather",
    "index_add",
    "index_put",
    "nn.functional.conv_transpose2d",
    "nn.functional.interpolate.bilinear",
    "nn.functional.pad.reflect",
    "roll",
    "scatter_reduce.mean",
]


@pytest.mark.parametrize("name", CONVERTED)
def test_samples_match(name, fp32_backend):
    verdicts = judge(name, "float32", fp32_backend, limit=6)
    assert verdicts
    assert [verdict for verdict in verdicts if verdict.kind != "matched"] == []


@pytest.mark.parametrize("name", random.Random(0).sample(sorted(OPERATORS), 20))
def test_no_sample_is_wrong(name):
    verdicts = [
        *judge(name, "float32", BACKENDS[0], limit=2),
        *judge(name, "int64", BACKENDS[0], limit=1),
    ]
    assert [verdict for verdict in verdicts if verdict.kind == "wrong"] == []


def test_a_wrong_answer_is_noticed():
    class Skewed:
        compile = BACKENDS[0].compile

        def run(self, engine, *inputs):
            return [[result * 1.001 for result in results] for results in engine(*inputs)]

    assert [verdict.kind for verdict in judge("exp", "float32", Skewed(), limit=1)] == ["wrong"]


def test_a_mean_that_cancels_is_exact():
    """PyTorch's float32 is 8e-5 from its float64 on one of these."""
    verdicts = judge("nn.functional.binary_cross_entropy_with_logits", "float32", BACKENDS[0])
    assert {verdict.kind for verdict in verdicts} == {"matched"}


def test_no_elements_need_not_have_the_usual_rank():
    verdicts = judge("nn.functional.batch_norm", "float32", BACKENDS[0])
    assert {verdict.kind for verdict in verdicts} == {"matched", "refused"}
