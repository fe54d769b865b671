"""Streams, graphs and the tuning cache on a real GPU."""

import pytest
import torch
from backends import Net, assert_close, run_pytorch
from torch import nn

import tensorkiln as tk

pytestmark = pytest.mark.gpu


@pytest.fixture
def model():
    return Net(
        lambda net, x: net.b(net.a(x).relu()).relu() + 1,
        a=nn.Conv2d(16, 32, 3, padding=1),
        b=nn.Conv2d(32, 16, 1),
    )


def draw():
    return torch.randn(2, 16, 12, 12)


def build(model, **options):
    return tk.compile(model, draw(), target="cuda", precision="fp16", check=False, **options)


def hold_up_the_stream():
    torch.cuda._sleep(200_000_000)


def test_queued_calls_keep_their_own_inputs_and_results(model):
    engine = build(model)
    inputs = [draw().cuda() for _ in range(20)]
    engine(inputs[0])
    hold_up_the_stream()
    results = [engine(x) for x in inputs]
    for x, result in zip(inputs, results, strict=True):
        assert_close(result, run_pytorch(model, x.cpu()), 5e-3)


def test_work_is_queued_on_the_callers_stream_and_the_host_does_not_wait(model):
    engine, x, late = build(model), draw().cuda(), torch.zeros(2, 16, 12, 12, device="cuda")
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        engine(x)
        torch.cuda.synchronize()
        hold_up_the_stream()
        late.copy_(x)
        result = engine(late)
        assert not stream.query()
    stream.synchronize()
    assert_close(result, run_pytorch(model, x.cpu()), 5e-3)


def test_a_run_is_one_graph_launch_and_allocates_nothing(model):
    engine, x = build(model), draw().cuda()
    engine(x)
    engine(x)
    reserved = torch.cuda.memory_reserved()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        engine(x)
    names = [event.name for event in profile.events()]
    assert sum("tensorkiln_" in name for name in names) >= 2
    assert not any(word in name for name in names for word in ("Memcpy", "Malloc", "LaunchKernel"))
    assert torch.cuda.memory_reserved() == reserved


def test_streams_do_not_share_scratch_memory_at_once(model):
    engine = build(model)
    inputs = [draw().cuda() for _ in range(16)]
    streams = [torch.cuda.Stream() for _ in range(4)]
    torch.cuda.synchronize()
    results = []
    for index, x in enumerate(inputs):
        with torch.cuda.stream(streams[index % 4]):
            results.append(engine(x))
    torch.cuda.synchronize()
    for x, result in zip(inputs, results, strict=True):
        assert_close(result, run_pytorch(model, x.cpu()), 5e-3)


def test_it_can_be_captured_in_the_callers_graph(model):
    engine, x = build(model), draw().cuda()
    engine(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = engine(x)
    fresh = draw()
    x.copy_(fresh)
    engine(draw().cuda())
    graph.replay()
    assert_close(result, run_pytorch(model, fresh), 5e-3)


def timed_problems(capfd):
    (line,) = [line for line in capfd.readouterr().err.splitlines() if line.startswith("Timing")]
    return int(line.split()[4])


def test_choices_are_remembered_by_the_cache_and_by_the_file(model, tmp_path, capfd):
    first = build(model, cache_dir=tmp_path / "cache", log_level="info")
    assert timed_problems(capfd) == 2
    second = build(model, cache_dir=tmp_path / "cache", log_level="info")
    assert timed_problems(capfd) == 0
    assert second._model.kernels() == first._model.kernels()

    first.save(tmp_path / "model.kiln")
    loaded = tk.load(tmp_path / "model.kiln", cache_dir=tmp_path / "empty", log_level="info")
    assert timed_problems(capfd) == 0
    assert loaded._model.kernels() == first._model.kernels()


def test_a_damaged_cache_only_costs_time(model, tmp_path, capfd):
    build(model, cache_dir=tmp_path)
    for entry in tmp_path.glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-1] + b"?")
    engine, x = build(model, cache_dir=tmp_path, log_level="info"), draw()
    assert timed_problems(capfd) == 2
    assert_close(engine(x.cuda()), run_pytorch(model, x), 5e-3)


def test_the_flat_form_runs_on_the_stream_that_it_is_given(model):
    engine, x, stream = build(model), draw().cuda(), torch.cuda.Stream()
    (source,), (result,) = engine.inputs, engine.outputs
    late, out = torch.zeros_like(x), torch.zeros_like(x)
    engine.run({source.name: x}, out={result.name: out}, stream=stream)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        hold_up_the_stream()
        late.copy_(x)
    engine.run({source.name: late}, out={result.name: out}, stream=stream)
    stream.synchronize()
    assert_close(out, run_pytorch(model, x.cpu()), 5e-3)
