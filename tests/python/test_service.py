"""What a long-lived process needs: threads, steady memory, and faults that it survives."""

import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import load
import numpy as np
import pytest
import scale
import torch
from backends import assert_close, assert_kernels_compile
from onnx_models import ints, parse

import tensorkiln as tk


def test_threads_share_the_weights_and_get_their_own_results(device):
    model = load.Tagger(200_000).eval()
    outcome = load.call_from_threads(model, device, "fp32", 1600)
    assert outcome.error <= load.BOUNDS["fp32"]
    if device == "cpu":
        assert outcome.warming.heap < model.table.weight.nbytes / 2


def test_dropped_engines_give_their_memory_back():
    outcome = load.build_run_drop(load.Tagger(1000).eval(), "cpu", "fp32", 20)
    assert outcome.error <= load.BOUNDS["fp32"]
    assert outcome.growth.heap < 20 * 2000


def test_other_threads_run_during_a_call():
    engine, x = tk.compile(parse("g (float[999] x) => (y) { y = Tanh(x) }")), np.ones(999, "f")
    engine(x)
    seen, calls = threading.Event(), []

    def call_until_seen():
        while not seen.is_set() and len(calls) < 1_000_000:
            calls.append(engine(x).size)

    # This thread then gets the GIL back only if the other lets go of it.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=call_until_seen)
        thread.start()
        seen.set()
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert 0 < len(calls) < 1_000_000


def cube(x):
    return x[:, None, None] * x[:, None] + x


def summed_cube(x):
    return cube(x).cumsum(0).amax((0, 1))


def compile_cube(model, **options):
    return tk.compile(model, torch.randn(4), shapes={0: ((2, 2**16),)}, check=False, **options)


@pytest.mark.parametrize("model", [cube, summed_cube])
def test_out_of_memory_is_a_device_error_and_the_engine_goes_on(model, device):
    engine = compile_cube(model, target=device)
    petabyte, small = torch.randn(2**16), torch.randn(9)
    for place in (torch.Tensor.numpy, lambda x: x.to(device)):
        with pytest.raises(tk.DeviceError, match=r"out of .*memory"):
            engine(place(petabyte))
        assert_close(torch.as_tensor(engine(place(small))).cpu(), model(small), 1e-4)


def test_a_build_that_runs_out_of_memory_is_a_device_error_and_the_next_one_works(tmp_path):
    code = """
import resource, sys, numpy as np, tensorkiln as tk
def build():
    return tk.compile(sys.argv[1], target="cpu", check=False, threads=1)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
limits = resource.getrlimit(resource.RLIMIT_AS)
resource.setrlimit(resource.RLIMIT_AS, (used + 2**25, limits[1]))
try:
    build()
except tk.DeviceError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_AS, limits)
print(build()(np.array([2**23 - 1])))
"""
    text = "g (int64[1] x) => (y) { table = Range(first, last, step)  y = Gather(table, x) }"
    model = parse(text, first=np.int64(5), last=np.int64(2**23 + 5), step=np.int64(1))
    (tmp_path / "table.onnx").write_bytes(model.SerializeToString())
    said = subprocess.check_output([sys.executable, "-c", code, tmp_path / "table.onnx"], text=True)
    assert re.fullmatch(rf"out of .*memory.*\n\[{2**23 + 4}\]\n", said)


@pytest.mark.parametrize("name", scale.GRAPHS)
def test_long_and_wide_graphs_need_little_stack_and_are_right(name, tmp_path):
    path, x = tmp_path / "graph.onnx", np.random.default_rng(2).standard_normal((4, 16), "f")
    path.write_bytes(scale.GRAPHS[name](900).SerializeToString())
    results = scale.on_a_small_stack(scale.through_every_stage, path, x)[2]
    scale.assert_agree(results, scale.run_reference(path, x))


def test_one_of_many_outputs_may_lie_over_the_input():
    names = [f"y{i}" for i in range(20)]
    nodes = " ".join(f"{name} = Add(x, c{name})" for name in names)
    constants = {f"c{name}": np.float32(i + 1) for i, name in enumerate(names)}
    model = parse(f"g (float[16] x) => ({', '.join(names)}) {{ {nodes} }}", **constants)
    engine = tk.compile(model, target="cpu", check=False)
    for name in names:
        x = torch.arange(16.0)
        results = engine.run({"x": x}, out={name: x})
        assert_close(list(results.values()), [torch.arange(16.0) + i + 1 for i in range(20)])


def test_kernels_compile_for_sizes_that_no_gpu_can_hold():
    assert_kernels_compile(compile_cube(summed_cube, target="cuda", tune="none"), 90)


def counting_loop(nested=False):
    step = "next = Add(count, one)"
    if nested:
        step = """next = Loop(n, "", count) <body = inner (int64 j, bool d, int64 k)
            => (bool e, int64 l) { e = Identity(d)  l = Add(k, one) }>"""
    return parse(
        f"""g (int64 n) => (int64 y) {{
            y = Loop(n, "", zero) <body = outer (int64 i, bool c, int64 count)
                => (bool go, int64 next) {{ go = Identity(c)  {step} }}> }}""",
        zero=np.int64(0),
        one=np.int64(1),
    )


def count_up_to(limit):
    return torch.while_loop(lambda i: i != limit, lambda i: (i + 1,), (torch.tensor(0),))[0]


def test_an_endless_loop_is_refused_with_its_line(device, monkeypatch):
    monkeypatch.setenv("TENSORKILN_MAX_LOOP_TRIPS", "100")
    engine = tk.compile(count_up_to, torch.tensor(3), target=device, fallback=False)
    for limit in (-1, 101):
        with pytest.raises(tk.InputError, match=r"(?s)may make 100 trips.*test_service.py"):
            engine(np.array(limit))
        assert engine(np.array(100)) == 100


def test_nested_loops_share_the_limit(monkeypatch):
    monkeypatch.setenv("TENSORKILN_MAX_LOOP_TRIPS", "110")
    engine = tk.compile(counting_loop(nested=True), target="cpu", check=False)
    assert engine(np.array(10)) == 100
    with pytest.raises(tk.InputError, match="may make 110 trips"):
        engine(np.array(11))


@pytest.mark.parametrize("text", ["0", "-5", "many", "10x", str(2**63)])
def test_the_limit_on_trips_must_be_a_count(text, monkeypatch):
    monkeypatch.setenv("TENSORKILN_MAX_LOOP_TRIPS", text)
    with pytest.raises(tk.InputError, match=f"TENSORKILN_MAX_LOOP_TRIPS must be .* got '{text}'"):
        tk.compile(counting_loop(), target="cpu", check=False)(np.array(1))


def assert_is_interrupted_midway(work):
    """Python handles a signal between instructions, so twice in one shows that we asked it to."""
    last = [None]

    def handle(number, frame):
        place = frame.f_code, frame.f_lasti
        if place == last[0] and "tensorkiln" in frame.f_code.co_filename:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt
        last[0] = place

    previous = signal.signal(signal.SIGALRM, handle)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_ctrl_c_stops_a_build(tmp_path):
    path = tmp_path / "chain.onnx"
    path.write_bytes(scale.GRAPHS["chain"](20_000).SerializeToString())
    assert_is_interrupted_midway(lambda: tk.compile(path, target="cpu", check=False))


def test_ctrl_c_stops_a_loop_and_the_engine_goes_on(monkeypatch):
    monkeypatch.setenv("TENSORKILN_MAX_LOOP_TRIPS", "10000000")
    engine = tk.compile(counting_loop(), target="cpu", check=False)
    assert_is_interrupted_midway(lambda: engine(np.array(10_000_000)))
    assert engine(np.array(7)) == 7


DIVISIONS = {
    "trunc": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    "floor": torch.floor_divide,
    "fmod": torch.fmod,
    "remainder": torch.remainder,
}


def divide(*pairs):
    return [
        f(a, b) for a, b in zip(pairs[::2], pairs[1::2], strict=True) for f in DIVISIONS.values()
    ]


def test_integer_division_by_zero_gives_zero_and_overflow_wraps(device):
    """PyTorch raises or dies on these, so the expected values are NumPy's."""
    operands, expected = [], []
    for dtype in (np.int8, np.int16, np.int32, np.int64, np.uint8):
        limits = np.iinfo(dtype)
        edges = np.array([limits.min, -7, -1, 0, 1, 7, limits.max]).astype(dtype)
        a, b = (grid.flatten() for grid in np.meshgrid(edges, edges))
        with np.errstate(all="ignore"):
            expected += [(a - np.fmod(a, b)) // b, a // b, np.fmod(a, b), a % b]
        operands += [a, b]
    examples = tuple(torch.from_numpy(np.ones_like(each)) for each in operands)
    engine = tk.compile(divide, examples, target=device, fallback=False, check=False)
    assert_close(list(engine(*operands)), expected)


@pytest.mark.parametrize(("operator", "expected"), [("Div", [0, -(2**63)]), ("Mod", [0, 0])])
def test_the_same_divisions_of_constants_are_folded(operator, expected):
    text = f"g (int64[2] x) => (y) {{ q = {operator}(a, b)  y = Add(x, q) }}"
    model = parse(text, a=ints(5, -(2**63)), b=ints(0, -1))
    assert tk.compile(model, target="cpu", check=False)(ints(0, 0)).tolist() == expected


def test_an_index_error_on_one_thread_leaves_the_others_right(device):
    model = load.Tagger(50).eval()
    engine = tk.compile(model, model.draw(2, 9), target=device, check=False, threads=1)

    def serve(index):
        tokens = model.draw(2, 9)
        if index % 3 == 0:
            tokens[1, 4] = 50 + index
            with pytest.raises(tk.InputError, match=f"^the index {50 + index} is out of range"):
                engine(tokens.numpy())
        else:
            assert_close(engine(tokens.numpy()), model(tokens).detach().numpy(), 1e-4)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(serve, range(240)))
