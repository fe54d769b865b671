"""Ways in which converters have given wrong answers without a word.

docs/models.md lists each kind with its tests. Those that no other file has are here.
"""

import copy
import gc
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from backends import Net, assert_close, randomized, run_pytorch
from torch import nn

import tensorkiln as tk


def normal(*shape, scale=1):
    return lambda: (torch.randn(shape) * scale,)


@torch.library.custom_op("pitfalls::unknown", mutates_args=())
def unknown(x: torch.Tensor) -> torch.Tensor:
    return x.flip(0)


unknown.register_fake(torch.empty_like)


# Frozen values


def test_what_follows_an_unknown_operator_is_not_frozen(device):
    def model(x):
        return unknown(x.exp()).sin() + unknown(torch.arange(5.0, device=x.device)) * x

    with pytest.raises(tk.UnsupportedError, match="pitfalls"):
        tk.compile(model, torch.randn(5, device=device), fallback=False)
    engine = tk.compile(model, torch.randn(5, device=device), check=False)
    x = torch.randn(5, device=device)
    assert_close(engine(x), model(x))


def write_row(x, n):
    y = x + 1
    y[n] = x[0]
    y[:, n].mul_(2)
    y[n, n] = 7
    return y


@pytest.mark.parametrize(
    "model",
    [
        lambda x, n: (x[n], x[..., -n], x[None, n, 1:]),
        lambda x, n: (x[:n], x[n, n:].sum()),
        write_row,
        lambda x, n: x * (torch.arange(6) < n),
        lambda x, n: x * n.item(),
        lambda x, n: x + F.one_hot(n, 6),
        lambda x, n: x.clamp(max=n / 4),
        lambda x, n: torch.where(n > 2, x, -x),
    ],
    ids=["index", "slice", "write", "length", "item", "one-hot", "limit", "switch"],
)
def test_an_integer_input_is_not_frozen(model, fp32_backend):
    engine = fp32_backend.compile(model, (torch.randn(6, 6), torch.tensor(2)), fallback=False)
    for n in (1, 5):
        fp32_backend.compare(engine, model, (torch.randn(6, 6), torch.tensor(n)))


# Writes in place


def swap_columns(x):
    y = x + 1
    y[:, [0, 1]] = y[:, [1, 0]]
    y[0], y[1] = y[1], y[0]  # Views, so this is no swap.
    return y


def through_pieces(x):
    y = x + 1
    left, right = y.chunk(2, 1)
    left.mul_(right)
    y.unbind()[2].neg_()
    y.diagonal().zero_()
    y.detach()[3].add_(1)
    return y, right


def read_before_and_after(x):
    y = x + 1
    before = y.sum(0)
    torch.add(x[0], x[1], out=y[2])
    y[y < 0] = 7
    return before, y.sum(0)


@pytest.mark.parametrize("model", [swap_columns, through_pieces, read_before_and_after])
def test_a_write_reaches_its_base_in_order(model, fp32_backend):
    fp32_backend.check(model, normal(4, 4), fallback=False)


# Axes


def test_a_constant_broadcasts_on_its_own_axis_when_all_sizes_are_equal(backend):
    factors = [torch.randn(8, *[1] * trailing) for trailing in range(4)]

    def body(net, x):
        return [
            layer(x) * factor + factor for layer in (net.conv, net.linear) for factor in factors
        ]

    backend.check(Net(body, conv=nn.Conv2d(8, 8, 1), linear=nn.Linear(8, 8)), normal(8, 8, 8, 8))


def test_an_empty_batch(backend):
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(32, 5)
    backend.check(randomized(nn.Sequential(*layers, nn.Softmax(1))), normal(0, 3, 6, 6))


# Numbers


def test_large_integers_never_pass_through_floats(backend):
    def model(n, x):
        moved = n.flip(0), n.cumsum(0), n.sort().values, F.pad(n, (1, 1), value=3)
        return *moved, n.sum(), n.max(), n.argmin(), n.clamp(min=2**55 + 3), n.where(x > 0, -n)

    backend.check(model, lambda: (2**55 + torch.randperm(7), torch.randn(7)))


def test_strict_nan_keeps_it_through_fused_layers(fp32_backend):
    model = nn.Sequential(
        nn.Conv2d(8, 8, 1), nn.ReLU(), nn.MaxPool2d(2), nn.Linear(3, 3), nn.ReLU()
    )
    engine = fp32_backend.compile(model, torch.randn(1, 8, 6, 6), strict_nan=True)
    x = torch.randn(1, 8, 6, 6)
    x[0, 3, 2, 2] = math.nan
    assert 0 < run_pytorch(model, x).isnan().float().mean() < 1
    fp32_backend.compare(engine, model, (x,))


# Unsound folding


def test_a_tied_weight_is_not_changed_by_a_fold(backend):
    def body(net, ids):
        return net.norm(net.head(net.table(ids))), net.table(ids)

    layers = {"table": nn.Embedding(16, 8), "head": nn.Linear(8, 16), "norm": nn.BatchNorm1d(16)}
    layers["head"].weight = layers["table"].weight
    backend.check(Net(body, **layers), lambda: (torch.randint(16, (5,)),))


def test_a_norm_is_not_folded_across_what_pads_after_it(backend):
    def body(net, x):
        y = net.norm(net.conv(x))
        return net.conv(F.pad(y, (1, 2))), net.norm(F.pad(net.conv(-x), (1, 1))), net.up(y)

    layers = {"conv": nn.Conv2d(8, 8, 3), "up": nn.ConvTranspose2d(8, 8, 3, 2)}
    backend.check(Net(body, norm=nn.BatchNorm2d(8), **layers), normal(2, 8, 6, 6))


# Half precision


def spelled_layer_norm(x):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt()


NORMS = {
    "spelled layer": spelled_layer_norm,
    "spelled rms": lambda x: x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt(),
    "rms": lambda x: F.rms_norm(x, (64,)),
    "group": lambda x: F.group_norm(x, 2),
    "instance": F.instance_norm,
    "unit length": lambda x: F.normalize(x, dim=-1),
    "cosine": lambda x: F.cosine_similarity(x, x.flip(0) + x, -1),
    "deviation": lambda x: x / x.std(-1, keepdim=True),
}


@pytest.mark.parametrize("name", NORMS)
def test_squares_do_not_overflow_in_a_norm(name, backend):
    model = Net(lambda net, x: NORMS[name](net.linear(x)), linear=nn.Linear(64, 64))
    backend.check(model, normal(2, 4, 64, scale=2000), fallback=False)


def test_a_tiny_epsilon_still_guards_a_row_of_zeros(backend):
    def body(net, x):
        y = net.linear(x)
        return (
            F.normalize(y),
            y / (y.abs().sum(1, keepdim=True) + 1e-12),
            F.layer_norm(y, (8,), eps=1e-12),
        )

    model = Net(body, linear=nn.Linear(8, 8, bias=False))
    backend.check(model, lambda: (torch.randn(3, 8) * torch.tensor([[1], [0], [1]]),))


@pytest.mark.parametrize("hidden", [-1e9, torch.finfo(torch.float32).min, -math.inf])
def test_a_fully_masked_row_of_attention(hidden, backend):
    def model(q, keep):
        mask = torch.zeros(9, 9).masked_fill(~keep, hidden)
        return F.scaled_dot_product_attention(q / 2, q.flip(2) / 2, q, mask)

    def draw():
        return torch.randn(1, 2, 9, 32), (torch.rand(9, 9) < 0.7) & (torch.arange(9) != 4)[:, None]

    backend.check(model, draw)


# Odd sizes


@pytest.mark.parametrize("size", [127, 128, 129])
def test_sizes_around_a_power_of_two(size, backend):
    def body(net, x):
        y = x[0]
        rows = y.softmax(-1), y.softmax(0), F.layer_norm(y, (size,)), y.sum(0), y.amax(1), y.t() + y
        heads = x[None, :, :, :32] / 2
        return *rows, y @ x[1], net.conv(x), F.scaled_dot_product_attention(heads, heads, heads)

    model = Net(body, conv=nn.Conv2d(3, size - 120, 3, padding=1))
    backend.check(model, normal(3, size, size), long_sums=True)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("model", "dtype"),
    [
        (lambda x: x * 3 + 1, torch.int8),
        (lambda x: x.t().contiguous(), torch.int8),
        (lambda x: x.flip(0), torch.int8),
        (lambda x: torch.cat([x[:1], x]), torch.int8),
        (lambda x: (x.amax(1), x[-2:].sum(0), x.amin(0), x.amax()), torch.float16),
        (lambda x: x[:, None].softmax(-1)[-9:] * 1000, torch.float16),
        (lambda x: F.max_pool2d(x[None], 2), torch.float16),
    ],
    ids=["elementwise", "transpose", "gather", "concat", "reduce", "softmax", "pool"],
)
def test_more_elements_than_an_int32_counts(model, dtype):
    gc.collect()  # Export's cycles hold the examples of the case before.
    torch.cuda.empty_cache()
    # The softmax has the input, two copies of it as examples, and two more in float32.
    if torch.cuda.mem_get_info()[0] < 40 * 2**30:
        pytest.skip("needs 40 GiB of free GPU memory")
    x = torch.zeros(2**16 + 8, 2**15, dtype=dtype, device="cuda")
    engine = tk.compile(model, x, check=False, fallback=False)
    x.random_(-9, 9) if dtype == torch.int8 else x.normal_()
    x[-1, -1] = 11
    results = engine(x), model(x)
    pairs = zip(*results, strict=True) if isinstance(results[0], tuple) else [results]
    for ours, theirs in pairs:
        assert ours.shape == theirs.shape
        error = (ours - theirs).abs_().max()
        assert error <= (0 if dtype == torch.int8 else 5e-3 * theirs.abs().max())


# Training mode


def test_a_norm_without_statistics_uses_each_batchs_own(backend):
    norm = nn.BatchNorm2d(8, track_running_stats=False)
    model = randomized(nn.Sequential(nn.Conv2d(3, 8, 3), norm, nn.InstanceNorm2d(8))).train()
    backend.check(model[:2], normal(4, 3, 6, 6), fallback=False)
    backend.check(model, normal(4, 3, 6, 6), fallback=False)


@pytest.mark.parametrize(
    "make_layer",
    [
        lambda: nn.Dropout1d(),
        lambda: nn.RReLU(),
        lambda: nn.InstanceNorm1d(4, track_running_stats=True),
        lambda: nn.TransformerEncoderLayer(4, 2, 8),
        lambda: nn.LSTM(4, 4, num_layers=2, dropout=0.5),
        lambda: nn.GRU(4, 4, num_layers=2, dropout=0.5),
    ],
    ids=["dropout1d", "rrelu", "instance norm", "transformer", "lstm", "gru"],
)
def test_a_layer_that_differs_in_training_is_refused_there(make_layer):
    layer, x = make_layer(), torch.randn(4, 4, 4)
    state = copy.deepcopy(layer.state_dict())
    with pytest.raises(tk.UnsupportedError):
        tk.compile(layer, x, fallback=False, check=False)
    assert layer.training
    assert_close(layer.state_dict(), state, bound=0)


@pytest.mark.parametrize("inplace", [False, True])
def test_rrelu_has_its_mean_slope_in_eval_mode(inplace):
    model = Net(lambda net, x: net.layer(x + 1), layer=nn.RReLU(0.1, 0.5, inplace))
    engine, x = tk.compile(model, torch.randn(4, 4), fallback=False), torch.randn(4, 4) * 3
    assert_close(engine(x), run_pytorch(model, x))


def test_padded_positions_have_the_values_of_the_ordinary_path(capfd):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 1)
    model = Net(lambda net, x, mask: net.encoder(x, src_key_padding_mask=mask), encoder=encoder)

    def inputs(length):
        return torch.randn(2, 6, 8), torch.arange(6) >= torch.tensor([[length], [6]])

    engine, others = tk.compile(model, inputs(3)), inputs(4)
    assert "disagree" not in capfd.readouterr().err
    assert torch.backends.mha.get_fastpath_enabled()
    assert_close(engine(*others), model(*others).detach())  # Gradients rule out the fast path.


# Memory


def test_overlapping_inputs_are_each_read_as_they_lie(device):
    def model(a, b):
        return a @ b - b

    engine = tk.compile(model, tuple(torch.randn(2, 5, 5, device=device)))
    line = torch.randn(40, device=device)
    for a, b in ((line.unfold(0, 5, 2)[:5], line[3:28].view(5, 5)), (line[:5].expand(5, 5),) * 2):
        assert_close(engine(a, b.t()), model(a.cpu(), b.t().cpu()))


def test_an_input_changed_between_calls_is_read_again(device):
    engine = tk.compile(lambda x: x.exp().t(), torch.randn(3, 4, device=device))
    x = torch.empty(3, 4, device=device)
    pairs = [(engine(x.normal_()), x.exp().t()) for _ in range(4)]
    assert_close(*zip(*pairs, strict=True))


# Concurrency and caches


def test_threads_meet_more_shapes_than_are_cached(device):
    model = nn.Sequential(nn.Conv1d(4, 8, 3), nn.ReLU(), nn.Conv1d(8, 4, 3), nn.Softmax(2))
    engine = tk.compile(model, torch.randn(2, 4, 9), shapes={0: "2,4,6..50"}, target=device)
    inputs = [torch.randn(2, 4, 6 + length % 40) for length in torch.randperm(120).tolist()]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda x: engine(x.to(device)).cpu(), inputs))
    assert_close(results, [run_pytorch(model, x) for x in inputs])


def test_threads_compile_at_once():
    models, x = [nn.Linear(4, 4) for _ in range(3)], torch.randn(2, 4)
    with ThreadPoolExecutor(3) as pool:
        engines = list(pool.map(lambda model: tk.compile(model, torch.ones(2, 4)), models))
    assert_close([engine(x) for engine in engines], [run_pytorch(model, x) for model in models])


def test_one_cache_serves_models_that_differ_in_one_thing(device, tmp_path):
    def body(net, x):
        return (net.conv(x) * net.factor).tanh()

    model = Net(body, conv=nn.Conv2d(8, 8, 3), factor=0.5)

    def check(side, precision, bound):
        options = {"target": device, "precision": precision, "cache_dir": tmp_path, "check": False}
        engine = tk.compile(model, torch.randn(1, 8, side, side), **options)
        x = torch.randn(1, 8, side, side)
        assert_close(engine(x.to(device)), run_pytorch(model, x), bound)

    check(8, "fp16", 5e-3)
    check(8, "fp32", 1e-5)
    check(9, "fp32", 1e-5)
    nn.init.normal_(model.conv.weight, std=0.1)
    check(9, "fp32", 1e-5)
    model.factor = 0.25
    check(9, "fp32", 1e-5)
    model.conv.dilation = (2, 2)
    check(9, "fp32", 1e-5)


# Side effects


def pytorchs_state():
    hooks = nn.modules.module._global_forward_pre_hooks, nn.modules.module._global_forward_hooks
    namespaces = torch, F, torch.Tensor, nn.Module, nn.LSTM, nn.GRU, torch._meta_registrations
    return {
        "functions": [
            {name: value for name, value in vars(each).items() if callable(value)}
            for each in namespaces
        ],
        "hooks": [list(each) for each in hooks],
        "modes": (torch._C._len_torch_function_stack(), torch._C._len_torch_dispatch_stack()),
        "gradients": (torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        "tracing": (torch.compiler.is_compiling(), torch.compiler.is_exporting()),
        "kernels": (torch.backends.mkldnn.enabled, torch.backends.cudnn.enabled),
        "numbers": (torch.get_default_dtype(), torch.get_float32_matmul_precision()),
        "denormals": (torch.tensor(1e-39) * 2).item(),
        "threads": torch.get_num_threads(),
        "generator": torch.get_rng_state().tolist(),
    }


def interrupted(net, x):
    net.lstm(x)
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (lambda net, x: net.lstm(x)[0], None),
        (lambda net, x: net.lstm(x)[0] @ x, tk.InputError),
        (lambda net, x: x if net.lstm(x)[0].sum() > 0 else -x, tk.UnsupportedError),
        (lambda net, x: unknown(net.lstm(x)[0]), tk.UnsupportedError),
        (interrupted, KeyboardInterrupt),
    ],
    ids=["success", "bad model", "no export", "no converter", "interrupt"],
)
def test_pytorch_is_as_it_was_however_a_conversion_ends(body, error):
    model, x = Net(body, lstm=nn.LSTM(4, 4)), torch.randn(3, 2, 4)
    tk.compile(model.lstm, x)  # PyTorch adds names of its own as it imports export.
    before, expected = pytorchs_state(), model.lstm(x)
    if error is None:
        tk.compile(model, x, fallback=False, threads=2)(x)
    else:
        with pytest.raises(error):
            tk.compile(model, x, fallback=False)
    assert pytorchs_state() == before
    result = model.lstm(x)
    assert_close(result, expected, bound=0)
    result[0].sum().backward()
    assert all(weight.grad is not None for weight in model.parameters())
