"""New weights without a new build: right, or refused with the engine as it was."""

import copy
import functools
import operator
import pickle
import random
import threading
from pathlib import Path

import numpy as np
import onnx_models
import pytest
import torch
from backends import Net, assert_close, randomized, relative_error, run_pytorch
from onnx_models import normal, parse
from operator_cases import CASES
from tensorrt_checks import NO_GPU, needs_rtx
from torch import nn

import tensorkiln as tk

RECORDED = Path(__file__).parents[1] / "mxnet" / "recorded"


def retrained(model):
    """A copy in which every tensor of the state differs."""
    model = copy.deepcopy(model)
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor.mul_(torch.empty_like(tensor).uniform_(0.5, 1.5)).add_(0.05)
    return model


def build(model, *inputs, **options):
    return tk.compile(model, inputs, **{"target": "cpu", "check": False, **options})


def assert_computes(engine, model, *inputs):
    assert_close(engine(*inputs), run_pytorch(model, *inputs), 1e-4)


def convolutions():
    layers = [nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 1, bias=False)]
    layers += [nn.BatchNorm2d(8), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)]
    return randomized(nn.Sequential(*layers))


def images(count=2):
    return torch.randn(count, 8, 6, 6)


@pytest.fixture(scope="module")
def built():
    model = convolutions()
    return model, build(model, images(), shapes={0: "1..4,8,6,6"})


@pytest.fixture
def model(built):
    return built[0]


@pytest.fixture
def engine(built):
    return copy.copy(built[1])


class Attention(nn.Module):
    """Its three projections are merged, and its table is tied to its head."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(20, 16)
        self.q, self.k, self.v = (nn.Linear(16, 16) for _ in range(3))
        self.norm = nn.LayerNorm(16)
        self.head = nn.Linear(16, 20, bias=False)
        self.head.weight = self.table.weight
        self.gain = nn.Parameter(torch.ones(()))  # As a literal, it would be dropped.

    def forward(self, tokens):
        x = self.table(tokens)
        mixed = nn.functional.scaled_dot_product_attention(self.q(x), self.k(x), self.v(x))
        return self.head(self.norm(x + mixed * self.gain))


@pytest.mark.parametrize(
    ("make", "draw"),
    [(convolutions, images), (lambda: Attention().eval(), lambda: torch.randint(20, (2, 7)))],
    ids=["folded", "merged"],
)
def test_new_weights_reach_what_was_made_of_the_old(backend, make, draw):
    model = make()
    engine = backend.compile(model, (draw(),), check=False)
    for _ in range(2):
        model = retrained(model)
        engine.refit(model)
        backend.compare(engine, model, (draw(),), long_sums=True)


def test_nothing_is_captured_and_the_model_is_not_kept(engine, model, monkeypatch):
    new = retrained(model)
    expected = copy.deepcopy(new)
    monkeypatch.delattr(torch.export, "export")
    engine.refit(new)
    for name, tensor in new.state_dict().items():
        assert torch.equal(tensor, expected.state_dict()[name])
        tensor.zero_()
    assert_computes(engine, expected, images(3))


def test_a_loaded_engine_takes_arrays_and_saves_them(engine, model, tmp_path):
    engine.save(tmp_path / "old.kiln")
    loaded, new = tk.load(tmp_path / "old.kiln"), retrained(model)
    loaded.refit({name: tensor.numpy() for name, tensor in new.state_dict().items()})
    loaded.save(tmp_path / "new.kiln")
    assert_computes(tk.load(tmp_path / "new.kiln"), new, images(4))
    assert_computes(tk.load(tmp_path / "old.kiln"), model, images(1))


def test_an_engine_pickles_as_its_file_and_copies_are_apart(engine, model, tmp_path):
    engine.save(tmp_path / "net.kiln")
    pickled = pickle.dumps(engine)
    assert (tmp_path / "net.kiln").read_bytes() in pickled
    new = retrained(model)
    for other in (pickle.loads(pickled), copy.deepcopy(engine)):
        assert other.inputs == engine.inputs
        assert_computes(other, model, images())
        other.refit(new)
        assert_computes(other, new, images())
    assert_computes(engine, model, images())


def test_an_engine_for_a_gpu_runs_where_it_is_unpickled(model):
    engine = pickle.loads(pickle.dumps(build(model, images(), target="cuda", tune="none")))
    x = images()
    assert_close(torch.from_numpy(engine(x.numpy())), run_pytorch(model, x), 1e-4)


def test_a_call_sees_the_old_weights_or_the_new(engine, model):
    x, models = images(), [model, retrained(model)]
    results, done = [], threading.Event()

    def call():
        while not done.wait(0.001):
            results.append(engine(x))

    thread = threading.Thread(target=call)
    thread.start()
    try:
        for turn in range(10):
            engine.refit(models[turn % 2])
    finally:
        done.set()
        thread.join()
    expected = [run_pytorch(each, x) for each in models]
    assert results
    assert all(min(relative_error(y, each) for each in expected) < 1e-5 for y in results)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m: m.__setitem__(7, nn.Linear(8, 6)), r"'7.weight' is float32\[6, 8\], and was"),
        (lambda m: m.__setitem__(2, nn.Tanh()), "'2' is a Tanh, and was a ReLU"),
        (lambda m: m.append(nn.Softmax(1)), "'8' is new"),
        (lambda m: setattr(m[0], "stride", (2, 2)), r"'0.stride' is \(2, 2\), and was \(1, 1\)"),
        (lambda m: setattr(m[1], "eps", 0.1), "'1.eps' is 0.1"),
        (lambda m: setattr(m[0], "bias", None), "'0.bias' is missing"),
        (lambda m: m[2].register_forward_hook(lambda _, x, y: -y), "'2._forward_hooks.0' is new"),
        (lambda m: m.double(), "float64"),
        (lambda m: m[1].running_var.fill_(-1), "'0' have NaN or infinity"),
        (lambda m: m.to("meta"), "cannot be read"),
    ],
)
def test_another_architecture_is_refused(engine, model, change, reason):
    other = retrained(model)
    change(other)
    with pytest.raises(tk.InputError, match=reason):
        engine.refit(other)
    assert_computes(engine, model, images())


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (None, "model must be an nn.Module"),
        ({}, "'0.weight' is missing"),
        ({"epoch": 3}, "'epoch' is a int"),
        (RECORDED / "module-symbol.json", "built from a PyTorch module"),
    ],
)
def test_what_is_no_such_model_is_refused(engine, given, reason):
    with pytest.raises(tk.InputError, match=reason):
        engine.refit(given)


SHIFT = 1.0


def shifted(x):
    return x + SHIFT


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    def apply(self, x):
        return x * self.factor


def hidden(activation=torch.relu, power=2):
    class Hidden(nn.Module):
        """What it computes depends on more than its tensors and its submodules."""

        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 4)
            self.scaler = Scaler(2.0)
            self.tables = [torch.arange(4.0), {"a": torch.full([4], 0.5)}]
            self.offset = torch.randn(4)
            self.count = torch.tensor(3)
            self.register_buffer("mask", torch.randn(4), persistent=False)
            self.note = "first run"

        def forward(self, x):
            x = self.scaler.apply(activation(self.layer(x))) ** power + self.offset * self.mask
            return shifted(x + self.tables[0] * self.tables[1]["a"])[:, : int(self.count)]

    return Hidden().eval()


@pytest.fixture(scope="module")
def hidden_engine():
    torch.manual_seed(1)  # Not the tests' own, which would draw the same weights.
    return build(hidden(), torch.randn(2, 4))


def test_tensors_outside_the_state_are_taken_or_named(hidden_engine):
    engine, new = copy.copy(hidden_engine), hidden()
    engine.refit(new)
    assert_computes(engine, new, torch.randn(2, 4))
    new.layer = retrained(new.layer)
    engine.refit(new.state_dict())
    assert_computes(engine, new, torch.randn(2, 4))


def test_what_the_code_reads_is_part_of_the_architecture(hidden_engine, monkeypatch):
    def refuses(model, reason):
        with pytest.raises(tk.InputError, match=reason):
            hidden_engine.refit(model)

    def with_(**attributes):
        model = hidden()
        vars(model).update(attributes)
        return model

    refuses(hidden(activation=torch.tanh), "activation' is tanh, and was relu")
    refuses(hidden(power=3), "power' is 3, and was 2")
    refuses(with_(scaler=Scaler(3.0)), "'scaler.factor' is 3.0")
    refuses(with_(count=torch.tensor(2)), "'count' has other values")
    refuses(with_(tables=[torch.ones(4), hidden().tables[1]]), "'tables.0' has other values")
    refuses(with_(note="second run"), "name it in `ignore`")
    copy.copy(hidden_engine).refit(with_(note="second run"), ignore="note")
    other = hidden()
    type(other).forward = lambda self, x: self.layer(x)
    refuses(other, r"'Hidden.forward\(\)' is the code")
    with monkeypatch.context() as patch:
        patch.setattr(Scaler, "apply", lambda self, x: x / self.factor)
        refuses(hidden(), "Scaler.*is the code")
    monkeypatch.setitem(globals(), "SHIFT", 2.0)
    refuses(hidden(), "SHIFT' is 2.0")


STAGE = "new"


def test_a_global_that_the_model_only_writes_is_no_part_of_it(monkeypatch):
    def body(net, x):
        global STAGE
        STAGE = "ran"
        return net.layer(x)

    model, x = Net(body, layer=nn.Linear(4, 4)), torch.randn(2, 4)
    engine, other = tk.compile(model, x), retrained(model)
    monkeypatch.setitem(globals(), "STAGE", "other")
    engine.refit(other)
    assert_close(engine(x), run_pytorch(other, x))


def scaled(factor):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args):
            return function(*args) * factor

        return wrapper

    return decorate


def indirect(change=None):
    """It reaches each thing that can be changed by another way."""

    def choose(name, usual, other):
        return other if name == change else usual

    class Settings:
        SHIFT = choose("Settings.SHIFT", 1, 2)

    class Made:
        def __init__(self, gain=choose("Made.__init__", 2, 3)):  # noqa: B008
            self.gain = gain

    class Indirect(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = nn.Linear(4, 4), nn.Linear(4, 4)
            self.order = choose("order.0", [self.a, self.b], [self.b, self.a])
            self.last = choose("last.__self__", self.a, self.b).forward
            self.scale = Scaler(choose("scale.__self__.factor", 2, 3)).apply
            self.model_type = choose("model_type", "sin", "cos")
            self.operator = choose("operator", torch.ops.aten.tanh, torch.ops.aten.exp)
            self.pick = operator.itemgetter(choose("pick", 0, 1))
            self.column = choose("column", lambda x: x[..., 0], lambda x: x[..., 1])

        @scaled(choose("forward@.factor", 2, 3))
        def forward(self, x):
            x = self.scale(self.last(self.order[1](self.order[0](x)))) + Settings.SHIFT
            x = self.operator(getattr(x, self.model_type)()) * Made().gain
            return self.column(self.pick(x[None].expand(2, -1, -1).cumsum(0)))

    return Indirect().eval()


def test_what_the_code_reaches_indirectly_is_compared_too():
    x, new = torch.randn(2, 4), indirect()
    engine = build(indirect(), x)
    changes = "Settings.SHIFT Made.__init__ order.0 last.__self__ scale.__self__.factor model_type"
    for change in [*changes.split(), "operator", "pick", "column", "forward@.factor"]:
        other = indirect(change)
        other.load_state_dict(new.state_dict())
        assert not torch.allclose(other(x), new(x))
        with pytest.raises(tk.InputError, match=change):
            engine.refit(other)
    engine.refit(new)
    assert_computes(engine, new, torch.randn(2, 4))


def test_a_detached_weight_follows_a_state_dict():
    model = Net(lambda net, x: net.layer(x) @ net.again, layer=nn.Linear(4, 4))
    model.again = model.layer.weight.detach()
    engine, state = build(model, torch.randn(2, 4)), retrained(model).state_dict()
    engine.refit(state)
    model.load_state_dict(state)
    assert_computes(engine, model, torch.randn(2, 4))


def test_weights_that_were_one_must_stay_one():
    model = Attention().eval()
    engine = build(model, torch.randint(20, (2, 7)))
    model.head.weight = nn.Parameter(torch.randn(20, 16))
    with pytest.raises(tk.InputError, match="differ, and were one tensor"):
        engine.refit(model)


def test_traced_modules_and_exported_programs_are_compared_by_node():
    def make(function):
        return Net(lambda net, x: function(net.layer(x)), layer=nn.Linear(4, 4))

    x = torch.randn(2, 4)
    for wrap in (
        lambda model: torch.fx.symbolic_trace(nn.Sequential(model)),
        lambda model: torch.export.export(model, (x,)),
    ):
        engine, new = build(wrap(make(torch.sin)), x), make(torch.sin)
        engine.refit(wrap(new))
        assert_computes(engine, new, torch.randn(2, 4))
        with pytest.raises(tk.InputError, match="another architecture"):
            engine.refit(wrap(make(torch.cos)))


def test_a_method_is_refitted_and_a_function_says_why_not():
    class Coder(nn.Linear):
        def encode(self, x):
            return -self(x)

    x, new = torch.randn(2, 4), Coder(4, 4)
    engine = build(Coder(4, 4).encode, x)
    engine.refit(new.encode)
    assert_computes(engine, new.encode, x)
    with pytest.raises(tk.InputError, match="is forward, and was encode"):
        engine.refit(new)
    with pytest.raises(tk.UnsupportedError, match="compiled from a function"):
        build(lambda x: new(x), x).refit(new)


def test_weights_reach_branches_and_calls_left_to_pytorch():
    def body(net, x):
        return torch.cond(x.sum() > 0, lambda x: net.a(x), lambda x: net.b(x), (net.c(x),))

    model = Net(body, a=nn.Linear(4, 4), b=nn.Linear(4, 4), c=nn.Linear(4, 4))
    engine, new = build(model, torch.randn(2, 4), keep_in_torch="c"), retrained(model)
    engine.refit(new)
    for sign in (1, -1):
        assert_computes(engine, new, sign * torch.rand(2, 4))


def test_weights_beyond_float16_keep_their_layer_in_float32():
    model, x = nn.Linear(8, 8), torch.randn(2, 8)
    engine = build(model, x, precision="fp16")
    model.weight.data *= 1e7
    engine.refit(model)
    assert relative_error(engine(x), run_pytorch(model, x)) < 5e-3


def test_int8_is_calibrated_again_or_told_not_to_be(model):
    samples, new, x = [images() for _ in range(8)], retrained(model), images()
    new[0].weight.data *= 20
    in_int8 = functools.partial(build, precision="int8", calibration=samples)
    engine = in_int8(model, x)
    with pytest.raises(tk.InputError, match="keep_calibration"):
        engine.refit(new)
    before = engine(x)
    engine.refit(model, keep_calibration=True)
    assert torch.equal(engine(x), before)
    engine.refit(new, calibration=samples)
    assert_close(engine(x), in_int8(new, x)(x), 1e-5)
    assert relative_error(engine(x), run_pytorch(new, x)) < 0.05


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.thorough) for n in range(2, 30))]
)
def test_a_random_model_refits_from_weights_that_look_like_nothing(seed):
    """Zeros, ones and equal layers invite rewrites that other weights would not allow."""
    layers = [
        lambda: nn.Conv2d(8, 8, 3, padding=1),
        lambda: nn.Conv2d(8, 8, 1, groups=8, bias=False),
        lambda: nn.utils.parametrizations.weight_norm(nn.ConvTranspose2d(8, 8, 1)),
        lambda: nn.BatchNorm2d(8),
        lambda: nn.GroupNorm(2, 8),
        lambda: nn.LayerNorm(6),
        lambda: nn.Linear(6, 6),
        lambda: nn.PReLU(),
        lambda: Net(lambda n, x: n.a(x) * n.b(x), a=nn.Linear(6, 1), b=nn.Linear(6, 6)),
    ]
    choices = random.Random(seed)
    new = randomized(nn.Sequential(*(make() for make in choices.choices(layers, k=7))))
    old = copy.deepcopy(new)
    for name, tensor in old.state_dict().items():
        tensor.fill_(1 if "original" in name else choices.choice([0, 1]))
    engine = build(old, images())
    engine.refit(new)
    assert_computes(engine, new, images())


def has_weights(row):
    model = row.make_model()
    return isinstance(model, nn.Module) and bool(model.state_dict())


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_every_operator_with_weights_refits():
    rows = [(row.make_model(), row.inputs) for row in filter(has_weights, CASES)]
    # The table gives these their weights as inputs.
    for norm in (nn.LayerNorm(5), nn.GroupNorm(2, 4)):
        rows.append((norm, lambda: [torch.randn(2, 4, 5)]))
    assert len(rows) > 30
    for layer, draw in rows:
        model = randomized(layer)
        engine, new = build(model, *draw()), retrained(model)
        engine.refit(new)
        assert_computes(engine, new, *draw())


@needs_rtx
@pytest.mark.thorough
def test_tensorrt_builds_its_plan_again_only_for_other_weights(tmp_path):
    def plan():
        return tk.export_tensorrt(engine, tmp_path / "net.plan")[0].path.read_bytes()

    model = nn.Linear(64, 64)
    engine = tk.compile(model, torch.randn(2, 64), target="tensorrt:rtx", fallback=False, **NO_GPU)
    before = plan()
    engine.refit(model)
    assert plan() == before
    model.weight.data.fill_(0.4321)
    engine.refit(model)
    weights = np.full(8, 0.4321, np.float32).tobytes()
    assert weights in plan()
    assert weights not in before


def onnx_model(prefix="", alpha=0.1, factor=2.0):
    w, b, m, c, f = (prefix + name for name in "wbmcf")
    return parse(
        f"""g (float[N, 3, 5, 5] x) => (float[N, 4, 3, 1] y) {{
            a = Conv(x, {w}, {b})
            r = LeakyRelu<alpha = {alpha}>(a)
            s = Mul(r, {f})
            p = MatMul(s, {m})
            y = Add(p, {c})
        }}""",
        **{w: normal(4, 3, 3, 3), b: normal(4), m: normal(3, 1), c: normal(1)},
        **{f: np.float32(factor)},
    )


def test_an_onnx_model_is_matched_by_its_graph_and_not_its_names(tmp_path):
    engine = tk.compile(onnx_model(), shapes={"x": "1..4,3,5,5"}, target="cpu")
    new, x = onnx_model("new_"), normal(3, 3, 5, 5)
    (tmp_path / "new.onnx").write_bytes(new.SerializeToString())
    engine.refit(tmp_path / "new.onnx")
    for other in (onnx_model(alpha=0.2), onnx_model(factor=3.0)):
        with pytest.raises(tk.InputError, match=r"another architecture.*(LeakyRelu|Mul)"):
            engine.refit(other)
    with pytest.raises(tk.InputError, match="built from an ONNX model"):
        engine.refit(nn.Linear(2, 2))
    onnx_models.assert_same(engine(x), onnx_models.oracle(new)({"x": x})[0])


def test_an_onnx_tensor_may_change_while_the_sizes_that_it_decides_do_not():
    def resize(scales):
        graph = """g (float[1, 1, 4, 4] x) => (float[1, 1, H, W] y) {
            y = Resize<mode = "linear">(x, , scales) }"""
        return parse(graph, scales=np.float32(scales))

    engine = tk.compile(resize([1, 1, 2, 2]), target="cpu")
    with pytest.raises(tk.InputError, match="another architecture"):
        engine.refit(resize([1, 1, 3, 3]))
    new, x = resize([1, 1, 2.2, 2.2]), normal(1, 1, 4, 4)
    engine.refit(new)
    onnx_models.assert_same(engine(x), onnx_models.oracle(new)({"x": x})[0])
