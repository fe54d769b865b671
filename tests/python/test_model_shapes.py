"""Whole models over ranges of image sides and sequence lengths."""

import pytest
import transformer_cases
from backends import BACKENDS
from networks import UNet
from whole_models import Reference, enliven, images, tokens

import tensorkiln as tk


def test_a_unet_takes_sides_in_steps_of_32(fp32_device):
    model, examples = enliven(UNet(4), images(1, 3, 64, 96)), (images(1, 3, 64, 96),)
    sides = [tk.Dim(name, 32, 256, step=32) for name in ("height", "width")]
    engine = fp32_device.compile(model, examples, shapes={"image": (1, 3, *sides)}, fallback=False)
    for size in ((32, 32), (256, 32), (96, 160)):
        Reference(model, examples, (images(1, 3, *size),)).check(fp32_device, engine)
    for size in ((48, 64), (64, 288)):
        with pytest.raises(tk.InputError, match=r"input 'image'.*32\.\.256"):
            fp32_device.run(engine, images(1, 3, *size))


def test_a_unet_is_refused_sides_that_do_not_halve():
    with pytest.raises(tk.Error, match=r"step|ranges include"):
        tk.compile(UNet(4).eval(), images(1, 3, 64, 64), shapes={0: "1,3,64,64..128"})


@pytest.mark.parametrize(("name", "example"), [("minilm", (1, 1)), ("distilgpt2", (2, 7))])
def test_text_of_any_batch_and_length_from_one(name, example, device):
    backend = next(each for each in BACKENDS if each.device == device)
    model, examples = (
        transformer_cases.CASES[name].reference(small=True).model,
        tokens(*example, 500),
    )
    # A mask of size 1 could be meant to broadcast, so only a larger one follows by itself.
    stated = examples if example == (1, 1) else ["input_ids"]
    shapes = {f"named.{key}": "batch=1..4,length=1..70" for key in stated}
    engine = backend.compile(model, (examples,), shapes=shapes, fallback=False)
    for size in ((1, 1), (4, 1), (1, 70), (3, 33)):
        Reference(model, (examples,), (tokens(*size, 500),)).check(backend, engine)
    with pytest.raises(tk.InputError, match=r"input_ids.*1\.\.70"):
        backend.run(engine, tokens(2, 71, 500))
