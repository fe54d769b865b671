"""Errors that arrive late, and CUDA graphs beside other users of the GPU."""

import ctypes
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import load
import pytest
import torch
from backends import assert_close, run_pytorch

import tensorkiln as tk

pytestmark = pytest.mark.gpu


def look_up(table, rows):
    return table.index_select(0, rows) * 2


@pytest.fixture(scope="module")
def table():
    return torch.randn(5, 8).cuda()


@pytest.fixture
def engine(table):
    return tk.compile(look_up, (table, rows(0)), check=False)


def rows(last):
    return torch.tensor([4, 1, last]).cuda()


def hold_up_the_stream():
    torch.cuda._sleep(200_000_000)


def block_the_stream():
    """Until the function that this returns is called."""
    flag = torch.zeros(1, dtype=torch.int32).pin_memory()
    stream, address = map(
        ctypes.c_void_p, (torch.cuda.current_stream().cuda_stream, flag.data_ptr())
    )
    assert ctypes.CDLL("libcuda.so.1").cuStreamWaitValue32_v2(stream, address, 1, 0) == 0
    return lambda: flag.fill_(1)


def on_another_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.mark.parametrize("has_finished", [True, False])
def test_a_bad_index_stays_with_its_thread(engine, table, has_finished):
    good, bad = rows(3), rows(7)
    engine(table, good)
    hold_up_the_stream()
    engine(table, bad)
    if has_finished:
        torch.cuda.synchronize()

    def innocent():
        for _ in range(3):
            assert_close(engine(table, good), look_up(table, good))
            engine.check_errors()

    on_another_thread(innocent)
    with pytest.raises(tk.InputError, match=r"earlier call.*the index 7 is out of range"):
        engine(table, good)
    assert_close(engine(table, good), look_up(table, good))


def test_check_errors_waits_and_raises_once(engine, table):
    good, bad = rows(3), rows(-1)
    engine(table, good)
    release = block_the_stream()
    # A call that waits for the stream must fail the test, and not hang it.
    watchdog = threading.Timer(30, release)
    watchdog.start()
    engine(table, bad)
    assert not torch.cuda.current_stream().query()
    watchdog.cancel()
    threading.Timer(0.1, release).start()
    with pytest.raises(tk.InputError, match="the index -1 is out of range"):
        engine.check_errors()
    engine.check_errors()
    assert_close(engine(table, good), look_up(table, good))


def test_the_error_of_a_thread_that_has_ended_reaches_nobody(engine, table):
    good, bad = rows(3), rows(9)
    for _ in range(5):
        on_another_thread(lambda: engine(table, bad))
        torch.cuda.synchronize()
        result = on_another_thread(lambda: (engine(table, good), engine.check_errors()))[0]
        assert_close(result, look_up(table, good))


def test_a_call_from_the_host_does_not_take_the_blame_for_a_queued_one(engine, table):
    on_host, bad = (table.cpu().numpy(), rows(3).cpu().numpy()), rows(7)
    engine(*on_host)
    hold_up_the_stream()
    engine(table, bad)
    with pytest.raises(tk.InputError, match=r"earlier call.*the index 7 "):
        engine(*on_host)
    assert_close(engine(*on_host), on_host[0][on_host[1]] * 2)


def test_threads_on_their_own_streams_get_their_own_errors(engine, table):
    def serve(index):
        with torch.cuda.stream(torch.cuda.Stream()):
            good, bad = rows(index % 5), rows(100 + index)
            for call in range(200):
                if index % 2 and call % 5 == 0:
                    engine(table, bad)
                    with pytest.raises(tk.InputError, match=f"the index {100 + index} "):
                        engine.check_errors()
                assert torch.equal(engine(table, good), look_up(table, good))

    torch.cuda.synchronize()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(serve, range(8)))


def test_a_bad_index_in_a_replayed_graph_is_reported(engine, table):
    given, graph = rows(3), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = engine(table, given)
    given.copy_(rows(8))
    graph.replay()
    torch.cuda.synchronize()
    assert_close(engine(table, rows(2)), look_up(table, rows(2)))
    with pytest.raises(tk.InputError, match="the index 8 "):
        engine.check_errors()
    given.copy_(rows(0))
    graph.replay()
    assert_close(result, look_up(table, given))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_captured_calls_replay_while_the_engine_serves_other_shapes(precision):
    model = load.Tagger(100).eval()
    engine = tk.compile(
        model, model.draw(2, 9), shapes=load.SHAPES, target="cuda", precision=precision, check=False
    )
    # Neither shape has run before, and the second input is strided.
    first, second = model.draw(3, 20).cuda(), model.draw(7, 2).cuda().T
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = engine(first) + 1, engine(second)
    for length in (30, 64):
        fresh = model.draw(3, 20), model.draw(2, 7), model.draw(8, length)
        first.copy_(fresh[0])
        second.copy_(fresh[1])
        other = engine(fresh[2].cuda())
        gc.collect()
        graph.replay()
        for result, tokens in zip((results[0] - 1, results[1], other), fresh, strict=True):
            assert_close(result, run_pytorch(model, tokens), load.BOUNDS[precision])


def test_host_memory_is_refused_in_a_capture_which_goes_on(engine, table):
    good, on_host, graph = rows(3), rows(3).cpu().numpy(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(tk.InputError, match="a tensor is in host memory"):
            engine(table, on_host)
        result = engine(table, good)
    graph.replay()
    assert_close(result, look_up(table, good))


def test_an_engine_may_be_dropped_during_a_capture(engine, table):
    good, graph, model = rows(3), torch.cuda.CUDAGraph(), load.Tagger(100).eval()
    dropped = [tk.compile(model, model.draw(2, 9), target="cuda", check=False)]
    assert all(library in str(dropped[0].plan) for library in ("cudnn", "cublas"))
    dropped[0](model.draw(2, 9).cuda())
    with torch.cuda.graph(graph):
        dropped.clear()
        gc.collect()
        result = engine(table, good)
    graph.replay()
    assert_close(result, look_up(table, good))


def test_engines_come_and_go_while_another_thread_captures():
    model, x, done = load.Tagger(100).eval(), torch.randn(99).cuda(), threading.Event()
    tokens = model.draw(2, 9)
    program, expected = torch.export.export(model, (tokens,)), run_pytorch(model, tokens).numpy()

    def build_run_drop():
        try:
            for _ in range(4):
                built = tk.compile(program, target="cuda", check=False)
                assert_close(built(tokens.numpy()), expected, 1e-4)
        finally:
            done.set()

    graph = torch.cuda.CUDAGraph()
    with ThreadPoolExecutor(1) as pool, torch.cuda.graph(graph):
        work = pool.submit(build_run_drop)
        done.wait()
        result = x + 1
    work.result()
    graph.replay()
    assert_close(result, x + 1)


def serve_new_shapes(engine, model, after_each=lambda: None, bound=load.BOUNDS["fp32"]):
    for length in [*range(4, 40), 39, 38, 39]:
        tokens = model.draw(2, length)
        result = engine(tokens.cuda())
        after_each()
        assert_close(result, run_pytorch(model, tokens), bound)


def build_tagger(**options):
    model = load.Tagger(100).eval()
    return tk.compile(model, model.draw(2, 9), shapes=load.SHAPES, target="cuda", **options), model


def calls_library(engine):
    return any(library in str(engine.plan) for library in ("cudnn", "cublas"))


def test_threads_that_call_an_engine_may_synchronise_the_gpu():
    engine, model = build_tagger()
    assert calls_library(engine)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: serve_new_shapes(engine, model, torch.cuda.synchronize), range(8)))


@pytest.mark.parametrize("graphs", ["", "whole"])
def test_what_a_second_thread_has_recorded_serves_the_first(graphs, monkeypatch):
    monkeypatch.setenv("TENSORKILN_CUDA_GRAPHS", graphs)
    engine, model = build_tagger()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(engine, model.draw(3, 20).cuda()).result()
    tokens = model.draw(3, 20)
    assert_close(engine(tokens.cuda()), run_pytorch(model, tokens), load.BOUNDS["fp32"])


def test_an_unknown_way_to_use_graphs_is_refused(table, monkeypatch):
    def build_and_run():
        return tk.compile(look_up, (table, rows(0)))(table, rows(1))

    monkeypatch.setenv("TENSORKILN_CUDA_GRAPHS", "0")
    with pytest.raises(tk.InputError, match="GRAPHS must be one of off, safe, whole; got '0'"):
        build_and_run()
    monkeypatch.setenv("TENSORKILN_CUDA_GRAPHS", "OFF")
    assert_close(build_and_run(), look_up(table, rows(1)))


@pytest.mark.parametrize("has_graphs", [True, False])
def test_any_thread_may_synchronise_the_gpu_if_no_library_is_captured(has_graphs, monkeypatch):
    if not has_graphs:
        monkeypatch.setenv("TENSORKILN_CUDA_GRAPHS", "off")
    engine, model = build_tagger(**({"precision": "fp16", "tune": "none"} if has_graphs else {}))
    assert calls_library(engine) != has_graphs
    done = threading.Event()

    def synchronise():
        while not done.wait(0.0001):
            torch.cuda.synchronize()

    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(synchronise)
        try:
            serve_new_shapes(engine, model, bound=load.BOUNDS["fp16" if has_graphs else "fp32"])
        finally:
            done.set()
    work.result()
