"""Trained models in FP16 and INT8. `make test-models` runs it.

The weights come from the Hugging Face Hub, and the photographs from scikit-image.
"""

import dataclasses

import pytest
import skimage.data
import timm
import torch
from backends import relative_error, run_pytorch
from PIL import Image
from sweep_trained_models import Trained
from transformer_cases import CASES

REPORT = "The committee met on Tuesday to discuss the budget, which had grown by 12% since 2019. "
TEXTS = ["translate English to German: The house is wonderful.", f"summarize: {REPORT * 3}", "!?"]


def with_answers(trained, texts, answers):
    ids = trained.encode(answers, 12)["input_ids"]
    return trained.encode(texts, 80) | {"decoder_input_ids": torch.cat([ids[:, :1] * 0, ids], 1)}


@pytest.mark.parametrize("name", ["t5", "bert"])
def test_fp16_gives_no_nan(name, half_backend):
    """One row is all padding, which masks every key."""
    trained = Trained(name, half_backend)
    answers = ["Das Haus ist wunderbar.", "the committee met on Tuesday.", "no"]
    inputs = with_answers(trained, TEXTS, answers) if name == "t5" else trained.encode(TEXTS, 80)
    examples = {key: value.roll(1, 0) for key, value in inputs.items()}
    assert trained.check(examples, inputs).logits.isfinite().all()
    inputs["attention_mask"][-1] = 0
    assert half_backend.run(trained.engine, inputs).logits.isfinite().all()


def test_a_tolerance_mends_flan_t5(half_backend):
    """Its encoder's residual stream leaves FP16's range."""
    case = dataclasses.replace(CASES["t5"], repository="google/flan-t5-small")
    encoder = case.wrapper(case.trained().model.encoder)
    samples, inputs = (Trained("t5", half_backend).encode(t, 80) for t in (TEXTS, TEXTS[::-1]))
    inputs["input_ids"][0, :5] = inputs["input_ids"][2, 4:9]

    def error(engine):
        actual, expected = half_backend.run(engine, inputs), run_pytorch(encoder, inputs)
        return relative_error(actual.last_hidden_state, expected.last_hidden_state)

    assert not error(half_backend.compile(encoder, (samples,))) < 0.01
    engine = half_backend.compile(encoder, (samples,), calibration=[samples], tolerance=0.01)
    print(engine.plan.pinned, error(engine))
    assert error(engine) < 0.01
    assert len(engine.plan.pinned) < 20


def test_resnet50_keeps_its_answers_in_int8(backend):
    if backend.name in ("plan-fp32", "cuda-fp32"):
        pytest.skip("the backend's own precision plays no part")
    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

    def look(*photographs):
        pictures = [prepare(Image.fromarray(each).convert("RGB")) for each in photographs]
        return torch.stack([*pictures, *(each.flip(-1) for each in pictures)])

    data = skimage.data
    samples = look(data.astronaut(), data.coins(), data.brick(), data.clock(), data.grass())
    tests = look(data.chelsea(), data.coffee(), data.stereo_motorcycle()[0], data.camera())
    engine = backend.compile(model, samples[:8], precision="int8", calibration=samples)
    assert engine.plan.precisions.count("int8") >= 53
    assert (
        backend.run(engine, tests).argmax(1).tolist()
        == run_pytorch(model, tests).argmax(1).tolist()
    )
