"""What `compile` and `load` take, and what they leave alone."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from backends import Net, assert_close, randomized, run_pytorch
from torch import nn

import tensorkiln as tk


def small_model():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Dropout()
    return randomized(nn.Sequential(*layers))


def image():
    return torch.randn(2, 3, 6, 6)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model.forward,
        lambda model: lambda x: model(x),
        lambda model: torch.no_grad()(model.forward),
        lambda model: torch.enable_grad()(model.forward),
        lambda model: torch.fx.symbolic_trace(model),
        lambda model: torch.export.export(model, (image(),)),
        lambda model: torch.export.export(model, (image(),)).run_decompositions(),
    ],
    ids=["method", "closure", "no_grad", "enable_grad", "fx", "exported", "decomposed"],
)
@pytest.mark.filterwarnings("ignore:.*LeafSpec")
def test_kinds_of_model(wrap):
    model, x = small_model(), image()
    assert_close(tk.compile(wrap(model), image())(x), run_pytorch(model, x))


def test_a_pt2_file_needs_no_examples(tmp_path):
    class Model(nn.Module):
        def forward(self, x, count, *, shift):
            return {"y": x * count + shift["by"], "count": count}

    x, shift = torch.randn(3), {"by": torch.randn(3)}
    program = torch.export.export(Model(), (torch.randn(3), 2), {"shift": {"by": torch.randn(3)}})
    torch.export.save(program, tmp_path / "model.pt2")
    engine = tk.compile(tmp_path / "model.pt2", target="cpu")
    assert [port.name for port in engine.inputs] == ["x", "shift.by"]
    assert_close(engine(x, 2, shift=shift), Model()(x, 2, shift=shift))
    with pytest.raises(tk.InputError, match="exported for the argument 2; got 3"):
        tk.compile(program, (x, 3), kwargs={"shift": shift})
    with pytest.raises(tk.InputError, match=r"'x' was exported as torch.float32\[3\]"):
        tk.compile(program, (x[1:], 2), kwargs={"shift": shift})


def test_compiling_under_inference_mode():
    model, x = small_model(), image()
    with torch.inference_mode():
        assert_close(tk.compile(model, image())(x), model(x))
        engine = tk.compile(lambda x: (y := x + 1, y[0].relu_())[0], image())
        assert_close(engine(x), torch.cat([(x[:1] + 1).relu(), x[1:] + 1]))


def test_the_engine_owns_its_weights():
    model, x = nn.Linear(6, 6), image()
    expected = run_pytorch(model, x)
    engine = tk.compile(model, image(), tune="none", check=False)
    nn.init.zeros_(model.weight)
    nn.init.zeros_(model.bias)
    assert_close(engine(x), expected)


@pytest.mark.parametrize("training", [False, True])
def test_the_model_and_pytorch_are_left_unchanged(training):
    model, x = small_model().train(training), image()
    state, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    if training:
        with pytest.raises(tk.UnsupportedError):
            tk.compile(model, x)
    else:
        tk.compile(model, x)
    assert_close(model.state_dict(), state, bound=0)
    assert torch.equal(torch.get_rng_state(), generator)
    assert all(layer.training == training for layer in model.modules())
    assert not nn.modules.module._global_forward_pre_hooks
    assert not torch.overrides.has_torch_function((x,))
    assert model(x).requires_grad


def test_attributes_that_the_model_sets_are_put_back():
    def body(net, x):
        net.calls += 1
        net.kept = x.exp()
        return net.kept + 1

    kept, x = torch.zeros(1), image()
    model = Net(body, calls=0, kept=kept)
    assert_close(tk.compile(model, image())(x), x.exp() + 1)
    assert model.calls == 0
    assert model.kept is kept


def test_describes_itself(tmp_path):
    engine = tk.compile(small_model(), image(), metadata={"owner": "Zoë"})
    engine.save(tmp_path / "model.kiln")
    for each in (engine, tk.load(tmp_path / "model.kiln")):
        assert each.inputs == (tk.TensorInfo("input", "float32", (2, 3, 6, 6)),)
        assert each.outputs == (tk.TensorInfo("output", "float32", (2, 4, 4, 4)),)
        assert each.metadata == {"owner": "Zoë"}
        assert [part.target for part in each.plan.partitions] == ["cpu"]
        assert "torch.nn.Conv2d.forward" in each.plan.partitions[0].operators
        assert len(each.plan.kernels) == len(each.plan.steps)


def test_loads_where_torch_cannot_be_imported(device, tmp_path):
    model, x = small_model(), image()
    tk.compile(model, image(), target=device).save(tmp_path / "model.kiln")
    np.save(tmp_path / "x.npy", x.numpy())
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "import numpy as np, tensorkiln as tk\n"
        "engine = tk.load('model.kiln')\n"
        f"assert engine.device.startswith('{device}')\n"
        "np.save('y.npy', engine(np.load('x.npy')))\n"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_close(torch.from_numpy(np.load(tmp_path / "y.npy")), run_pytorch(model, x))


def test_a_cuda_engine_is_built_and_saved_with_no_device(tmp_path):
    model, x = small_model(), image()
    engine = tk.compile(model, image(), target="cuda", tune="none")
    assert engine.device == "cuda:0"
    engine.save(tmp_path / "model.kiln")
    assert_close(tk.load(tmp_path / "model.kiln", target="cpu")(x), run_pytorch(model, x))


def test_check_warns_when_the_engine_and_the_model_disagree(capfd):
    def two_faced(x):
        return x + (1 if torch.compiler.is_exporting() else 2)

    tk.compile(two_faced, torch.randn(3), check=False)
    assert capfd.readouterr().err == ""
    tk.compile(two_faced, torch.randn(3))
    assert "disagree for the examples: 'output' has a relative error" in capfd.readouterr().err


@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16", "bf16"])
def test_check_allows_for_the_precision(capfd, device, precision):
    model = Net(lambda net, x: net.layers(x) - 1, layers=small_model()).to(device)
    tk.compile(model, image().to(device), precision=precision)
    assert "disagree" not in capfd.readouterr().err


def test_results_can_be_named():
    x = torch.randn(3)
    engine = tk.compile(lambda x: (x + 1, x * 2), x, output_names=["more", "twice"])
    assert torch.equal(engine.run({"x": x})["twice"], x * 2)
    with pytest.raises(tk.InputError, match="a name for each"):
        tk.compile(lambda x: (x + 1, x * 2), x, output_names=["x", "y"])
