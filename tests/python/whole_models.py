"""Seeded weights that let a fault show, and the bounds for a whole model."""

import copy

import torch
from backends import relative_error, run_pytorch
from torch import nn
from torch.nn import functional
from torch.utils._pytree import (
    keystr,
    tree_flatten,
    tree_leaves,
    tree_leaves_with_path,
    tree_map_only,
)

FP32_BOUND = 1e-3


class VacuousError(Exception):
    """The model's result is such that a wrong engine could pass."""


class ByName(nn.Module):
    """Takes a model's keyword arguments as one mapping."""

    def __init__(self, model):
        super().__init__()
        self.model = model
        self.eval()

    def forward(self, named):
        return self.model(**named)


def images(batch, channels, height, width):
    """Patches of colour with noise. Noise alone would average out to the same features."""
    patches = torch.randn(batch, channels, 4, 4) + torch.randn(batch, channels, 1, 1)
    noise = torch.randn(batch, channels, height, width)
    pixels = functional.interpolate(patches, (height, width)) + noise
    return pixels / pixels.square().mean((1, 2, 3), keepdim=True).sqrt()


def tokens(batch, length, vocabulary):
    """Ids, and a mask that takes up to half of each row but the first for padding."""
    lengths = torch.randint((length + 1) // 2, max(length, 2), (batch, 1))
    lengths[0] = length
    ids = torch.randint(min(vocabulary // 2, 5), vocabulary, (batch, length))
    return {"input_ids": ids, "attention_mask": (torch.arange(length) < lengths).long()}


def enliven(model, *inputs):
    """Puts a fresh model in eval mode, with weights under which every layer counts.

    As initialised, heads and residual branches are often zero, norms do nothing, attention is
    uniform, and activations fade. So constants are redrawn, and a run sets each layer's scale.
    """
    with torch.no_grad():
        for name, parameter in model.eval().named_parameters():
            if parameter.is_floating_point() and parameter.numel() > 0:
                _redraw_if_constant(name, parameter)
    _fit_layers(model, inputs)
    return model


def _fit_layers(model, inputs):
    """Runs the model, and brings what each layer gives to about unit size on its first call."""
    hooks = {}

    def fit_norm(norm, args):
        hooks.pop(norm).remove()
        # Not each channel's own mean: taking that off makes a deep random network chaotic.
        size = args[0].square().mean().sqrt()
        norm.running_mean.normal_(0, 0.1).mul_(size)
        norm.running_var.uniform_(0.6, 1.4).mul_(size**2)

    def fit_product(layer, args, kwargs, result):
        hooks.pop(layer).remove()
        size = tree_leaves(result)[0].square().mean().sqrt()
        if 0 < size < 0.5 or size > 2:
            layer.weight.div_(size)
            return layer.forward(*args, **kwargs)
        return result

    for layer in model.modules():
        if getattr(layer, "running_var", None) is not None:
            hooks[layer] = layer.register_forward_pre_hook(fit_norm)
        elif isinstance(layer, nn.Linear | nn.modules.conv._ConvNd):
            hooks[layer] = layer.register_forward_hook(fit_product, with_kwargs=True)
    try:
        run_pytorch(model, *inputs)
    finally:
        for hook in hooks.values():
            hook.remove()


def _redraw_if_constant(name, parameter):
    low, high = parameter.aminmax()
    if low != high:
        return
    if abs(low) >= 0.1:
        parameter.mul_(torch.empty_like(parameter).uniform_(0.75, 1.25))
    elif name.endswith("bias"):
        parameter.normal_(0, 0.05)
    elif parameter.squeeze().dim() > 1:
        parameter.normal_(0, parameter[0].numel() ** -0.5)
    else:  # The factor of a residual branch.
        parameter.uniform_(0.2, 0.6)


class Reference:
    """PyTorch's answer for some inputs. The examples are other inputs, to compile for."""

    def __init__(self, model, examples, inputs):
        self.model, self.examples, self.inputs = model, examples, inputs
        self.expected = run_pytorch(model, *inputs)
        results = _floats(self.expected)
        if not results or not all(each.isfinite().all() for each in results.values()):
            raise VacuousError("it gives no finite result")
        #: How wrong an engine would be that gave the answer for the examples.
        self.spreads = {
            name: relative_error(other, results[name]) if other.shape == results[name].shape else 1
            for name, other in _floats(run_pytorch(model, *examples)).items()
        }
        if not any(spread > 20 * FP32_BOUND for spread in self.spreads.values()):
            raise VacuousError(f"its result hardly depends on its inputs: {self.spreads}")

    def compile(self, backend, **options):
        return backend.compile(self.model, self.examples, fallback=False, threads=1, **options)

    def check(self, backend, engine):
        """The engine's result, which is within the bounds, and its largest relative error."""
        actual = backend.run(engine, *self.inputs)
        return actual, self.compare(backend, actual)

    def compare(self, backend, actual):
        assert tree_flatten(actual)[1] == tree_flatten(self.expected)[1], "the structure differs"
        bounds = self.bounds(backend)
        errors = [0.0]
        pairs = zip(tree_leaves(actual), tree_leaves_with_path(self.expected), strict=True)
        for ours, (path, theirs) in pairs:
            name = f"result{keystr(path)}"
            if not isinstance(theirs, torch.Tensor):
                assert ours == theirs, f"{name} differs"
                continue
            kinds = [(each.dtype, each.shape) for each in (ours, theirs)]
            assert kinds[0] == kinds[1], f"{name} is {kinds[0]}, not {kinds[1]}"
            if name not in bounds:
                assert torch.equal(ours, theirs), f"{name} differs"
            elif not torch.equal(ours, theirs):
                error, bound = relative_error(ours, theirs), bounds[name]
                assert error <= bound, f"{name} has the error {error:.2e}, above {bound:.2e}"
                errors.append(error)
        return max(errors)

    def bounds(self, backend):
        if backend.precision == "fp32":
            return dict.fromkeys(self.spreads, FP32_BOUND)
        bounds = {name: 2 * error for name, error in self._fp16_errors(backend.device).items()}
        if not any(bounds[name] < spread / 2 for name, spread in self.spreads.items()):
            raise VacuousError(f"PyTorch's own FP16 result is noise: the bounds are {bounds}")
        return bounds

    def _fp16_errors(self, device):
        """PyTorch's own. Where it overflows, an eighth of those in BF16, which has 3 bits fewer."""
        expected = _floats(self.expected)
        for dtype, factor in ((torch.float16, 1), (torch.bfloat16, 1 / 8)):
            try:
                half = _floats(self._run_as(device, dtype))
            except RuntimeError as error:
                raise VacuousError(f"PyTorch cannot run it in {dtype}: {error}") from error
            if all(each.isfinite().all() for each in half.values()):
                return {
                    name: factor * relative_error(half[name].cpu(), expected[name]) for name in half
                }
        raise VacuousError("PyTorch gives no finite result in half precision")

    def _run_as(self, device, dtype):
        def move(x):
            return x.to(device, dtype if x.is_floating_point() else None)

        model = copy.deepcopy(self.model).to(device, dtype)
        return run_pytorch(model, *tree_map_only(torch.Tensor, move, self.inputs))


def seeded_reference(model, draw_inputs):
    """For a model as it was initialised."""
    # Fitted to the inputs that are compared on: on others, gated activations can run away.
    inputs = draw_inputs()
    return Reference(enliven(model, *inputs), draw_inputs(), inputs)


def _floats(result):
    return {
        f"result{keystr(path)}": leaf
        for path, leaf in tree_leaves_with_path(result)
        if isinstance(leaf, torch.Tensor) and leaf.is_floating_point()
    }
