"""`tensorkiln.ray` on a real Ray of two nodes on loopback, each with one core. One process only."""

import contextlib
import importlib
import io
import ipaddress
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import ray
import torch
from custom_operators import ROOT, build_plugin
from onnx_models import assert_same, normal, oracle, parse
from ray._private.node import Node
from ray._private.parameter import RayParams

import tensorkiln as tk
import tensorkiln.ray as tkray
from tensorkiln.ray import _serve
from tensorkiln.ray._cluster import private_settings

import psutil  # isort: skip  # Ray brings it.

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])

TABLE = normal(10, 4)
MODEL = parse(
    """g (int64[N, T] tokens) => (float[N, 4] scores, float[N, T, 4] rows) {
        rows = Gather(table, tokens)
        scores = ReduceMean<keepdims = 0>(rows, axis)
    }""",
    table=TABLE,
    axis=np.int64([1]),
)
SMALL = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 100 << 20}
thorough = pytest.mark.thorough


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def live_nodes():
    return [node["NodeID"] for node in ray.nodes() if node["Alive"]]


@contextlib.contextmanager
def another_node():
    """As ray.cluster_utils adds one, but beside the head that `connect` started."""
    address = ray.get_runtime_context().gcs_address
    parameters = RayParams(gcs_address=address, min_worker_port=0, max_worker_port=0, **SMALL)
    parameters.update(include_log_monitor=False)
    with private_settings():
        node = Node(parameters, head=False, shutdown_at_exit=False)
    try:
        wait_for(lambda: node.node_id in live_nodes())
        yield node.node_id
    finally:
        node.kill_all_processes(check_alive=False)


@pytest.fixture(scope="module", autouse=True)
def _cluster(_own_cache, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))  # For Ray's token.
        # Each of Ray's many processes would compile the same modules again.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        patch.setenv("RAY_enable_worker_prestart", "0")
        patch.setenv("RAY_prestart_worker_first_driver", "0")
        tkray.connect(**SMALL)
        try:
            with another_node():
                yield
                ray.serve.shutdown()
        finally:
            ray.shutdown()


@pytest.fixture(scope="module")
def engine():
    return tk.compile(MODEL, shapes={"tokens": "1..8,1..6"}, target="cpu")


def make_rows(count=120):
    generator = np.random.default_rng(0)
    lengths, labels = generator.integers(2, 5, count), generator.integers(4, size=count)
    return [
        {"id": index, "tokens": generator.integers(10, size=length), "label": int(label)}
        for index, (length, label) in enumerate(zip(lengths, labels, strict=True))
    ]


def die_once(marker, with_node=None):
    """In a worker, and on that node if one is named."""
    context = ray.get_runtime_context()
    if context.get_actor_id() is None or with_node not in (None, context.get_node_id()):
        return
    with contextlib.suppress(FileExistsError):
        marker.touch(exist_ok=False)
        if with_node:
            os.kill(os.getppid(), signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)


class Watched:
    """An array that calls a function when a worker reads it, in the middle of its task."""

    def __init__(self, array, on_read):
        self.array, self.on_read = array, on_read

    def __array__(self, dtype=None, copy=None):
        self.on_read()
        return self.array


def predict_watched(engine, rows, on_read, workers):
    watched = [
        {**row, "tokens": Watched(row["tokens"], lambda index=row["id"]: on_read(index))}
        for row in rows
    ]
    dataset = ray.data.from_items(watched, override_num_blocks=10)
    return tkray.predict(engine, dataset, batch_size=5, workers=workers).take_all()


def assert_predicted(results, rows, engine):
    assert [(each["id"], each["label"]) for each in results] == [
        (r["id"], r["label"]) for r in rows
    ]
    for result, row in zip(results, rows, strict=True):
        assert set(result) == {"id", "label", "scores", "rows"}
        for name, alone in engine.run({"tokens": row["tokens"][None]}).items():
            np.testing.assert_array_equal(result[name], alone[0], strict=True)


def test_no_row_is_lost_or_doubled_when_a_worker_is_killed(engine, tmp_path):
    def on_read(index):
        if ray.get_runtime_context().get_actor_id():
            (tmp_path / f"{ray.get_runtime_context().get_node_id()}.node").touch()
            wait_for(lambda: len(list(tmp_path.glob("*.node"))) == 2)
        if index == 67:
            die_once(tmp_path / "killed")

    rows = make_rows()
    assert_predicted(predict_watched(engine, rows, on_read, workers=2), rows, engine)
    assert (tmp_path / "killed").exists()
    assert {path.stem for path in tmp_path.glob("*.node")} == set(live_nodes())


def in_numpy(tokens):
    """The model, but for an error that differs from sample to sample."""
    return TABLE[tokens].mean(1) + 0.3 * TABLE[tokens[:, 0]], TABLE[tokens]


def assert_same_report(ours, theirs):
    assert json.loads(ours.json) == json.loads(theirs.json)


def test_an_evaluation_is_that_of_one_process(engine, tmp_path):
    def dying(tokens):
        if tokens.shape[1] == 4:
            die_once(tmp_path / "killed")
        return in_numpy(tokens)

    rows = make_rows()
    dataset = ray.data.from_items(rows, override_num_blocks=6)
    report = tkray.evaluate(engine, None, dataset, reference=dying, name="id", workers=1)
    samples = [tk.Sample(row["tokens"], row["label"], name=str(row["id"])) for row in rows]
    assert_same_report(report, tk.evaluate(engine, None, samples, reference=in_numpy))
    assert report.samples == len(rows)
    assert 0 < report.agreement < 1
    assert (tmp_path / "killed").exists()
    assert not dataset.context.execution_options.preserve_order


def ask(url, body=None, method=None):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        answer = direct.open(urllib.request.Request(url, data, method=method), timeout=180)
    except urllib.error.HTTPError as refusal:
        answer = refusal
    with answer:
        return answer.status, answer.read(), answer.headers


@pytest.fixture(scope="module")
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class TestServe:
    @pytest.fixture(scope="class")
    def server(self, engine, port):
        options = {"max_batch_size": 6, "batch_wait": 1, "max_body_bytes": 10_000}
        quick = {"graceful_shutdown_wait_loop_s": 0.1}
        with tkray.serve(engine, port=port, route="/net", **options, **quick) as server:
            yield server

    def test_equal_lengths_share_a_batch_and_a_bad_request_fails_alone(self, server):
        requests = [[[1, 2]], [[3, 4], [5, 6]], [[7, 8]], [[1, 2, 3]], [[9, 10, 1]], [[4]]]
        with ThreadPoolExecutor(6) as pool:
            answers = list(pool.map(lambda each: ask(server.url, {"tokens": each}), requests))
        assert [status for status, _, _ in answers] == [200, 200, 200, 200, 400, 200]
        assert "10" in json.loads(answers.pop(4)[1])["error"]
        del requests[4]
        for tokens, (_, body, _) in zip(requests, answers, strict=True):
            expected = oracle(MODEL)({"tokens": np.int64(tokens)})
            for name, each in zip(("scores", "rows"), expected, strict=True):
                assert_same(np.float32(json.loads(body)[name]), each)
        sizes = [int(headers["X-Batch-Size"]) for _, _, headers in answers]
        assert 1 < max(sizes[:3]) <= 3
        assert sizes[3:] == [1, 1]

    def test_npz_and_the_handle(self, server, engine):
        inputs, body = {"tokens": np.int64([[1, 5, 2]])}, io.BytesIO()
        np.savez(body, **inputs)
        pending = server.handle.predict.remote(inputs)
        answer = dict(np.load(io.BytesIO(ask(server.url, body.getvalue())[1])))
        np.testing.assert_equal(answer, engine.run(inputs))
        np.testing.assert_equal(pending.result(), engine.run(inputs))

    @pytest.mark.parametrize(
        ("body", "status", "reason"),
        [
            (b"{", 400, "neither JSON nor"),
            (b"PK\3\4", 400, "damaged .npz"),
            ([[1]], 400, "got a list"),
            ({"\ud800": [[1]]}, 400, "must map the names ['tokens']"),
            ({"tokens": [[1], [2, 3]]}, 400, "rectangular"),
            ({"tokens": [[0.5]]}, 400, "cannot hold 0.5"),
            ({"tokens": [1, 2]}, 400, "[1..8, 1..6]; got [2]"),
            ({"tokens": [[1] * 7]}, 400, "[1..8, 1..6]; got [1, 7]"),
            ({"tokens": [[]]}, 400, "got [1, 0]"),
            ({"tokens": [[1]] * 9000}, 413, "more than 10000 bytes"),
        ],
        ids=lambda value: str(value)[:20],
    )
    def test_a_malformed_request_gets_its_reason(self, server, body, status, reason):
        answer = ask(server.url, body)
        assert answer[0] == status
        assert reason in json.loads(answer[1])["error"]

    def test_health_and_description(self, server):
        assert ask(f"{server.url}/health")[:2] == (200, b'{"status": "ok"}')
        described = json.loads(ask(server.url)[1])
        assert described["inputs"] == [
            {"name": "tokens", "dtype": "int64", "shape": [[1, 8], [1, 6]]}
        ]
        assert ask(f"{server.url}/other")[0] == 404
        assert ask(server.url, method="DELETE")[0] == 405

    def test_everything_keeps_to_loopback(self, server, engine, port):
        processes = psutil.Process().children(recursive=True)
        ours = {each.pid for each in processes}
        sockets = [each for each in psutil.net_connections() if each.pid in ours]
        assert port in {each.laddr.port for each in sockets}
        for each in sockets:
            address = ipaddress.ip_address(each.laddr.ip)
            assert (getattr(address, "ipv4_mapped", None) or address).is_loopback, each
        with pytest.raises(tk.InputError, match=f"already listens at 127.0.0.1:{port}"):
            tkray.serve(engine, host="127.0.0.2", port=port)

    @thorough
    def test_a_killed_replica_is_replaced(self, server):
        processes = psutil.Process().children(recursive=True)
        (replica,) = [p for p in processes if "ServeReplica:tensorkiln" in " ".join(p.cmdline())]
        replica.kill()
        wait_for(lambda: ask(server.url, {"tokens": [[1]]})[0] == 200)


def test_ray_is_told_where_it_runs_and_workers_keep_their_home(monkeypatch):
    from ray._common.usage import usage_lib

    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: "asked")
    processes = psutil.Process().children()
    (reporter,) = [p.environ() for p in processes if "dashboard.py" in " ".join(p.cmdline())]
    assert reporter["RAY_USAGE_STATS_ENABLED"] == "0"
    described = f"{reporter['HOME']}/ray_bootstrap_config.yaml"
    assert usage_lib.get_cluster_config_to_report(described).cloud_provider == "local"
    assert (
        ray.get(ray.remote(lambda: Path.home()).remote()) == Path.home() != Path(reporter["HOME"])
    )


@thorough
def test_a_replica_whose_device_fails_says_so_and_is_replaced(engine, port, tmp_path, monkeypatch):
    class Breakable(_serve.Replica):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            working, mine = self._batcher._call, tmp_path / f"{os.getpid()}.replica"
            mine.touch()

            def call(inputs):
                if not mine.exists():
                    raise tk.DeviceError("the device is lost")
                return working(inputs)

            self._batcher._call = call

    monkeypatch.setattr(_serve, "Replica", Breakable)
    with tkray.serve(engine, port=port, health_check_period_s=2) as server:
        assert ask(f"{server.url}health")[0] == 200
        next(tmp_path.glob("*.replica")).unlink()
        assert ask(f"{server.url}health")[:2] == (503, b'{"error": "the device is lost"}')
        wait_for(lambda: ask(server.url, {"tokens": [[1]]})[0] == 200)


@thorough
def test_a_pytorch_model_with_a_metric_and_other_columns():
    class MeanScore:
        total = count = 0

        def update(self, scores, labels):
            self.total += float(np.asarray(scores)[np.arange(len(labels)), labels].sum())
            self.count += len(labels)

        def compute(self):
            return self.total / self.count

    model = torch.nn.Sequential(torch.nn.Linear(6, 5), torch.nn.Softmax(1)).eval()
    engine = tk.compile(model, torch.randn(4, 6), target="cpu")
    x, labels = normal(50, 6), np.arange(50) % 5
    rows = [{"features": a.tolist(), "y": int(b)} for a, b in zip(x, labels, strict=True)]
    options = {"columns": "features", "workers": 1}
    expected = model(torch.from_numpy(x)).detach().numpy()
    results = tkray.predict(engine, rows, columns="features").take_all()
    assert_same(np.stack([row[engine.outputs[0].name] for row in results]), expected)
    alone = tk.evaluate(engine, model, [(x, labels)], MeanScore()).metrics["MeanScore"]
    for reference in (None, expected):
        report = tkray.evaluate(engine, model, rows, MeanScore(), reference, label="y", **options)
        assert report.ok
        assert report.metrics["MeanScore"].engine == pytest.approx(alone.engine)
        assert report.metrics["MeanScore"].reference == pytest.approx(alone.reference)


@thorough
def test_an_onnx_file_against_onnx_runtime_with_an_engine_for_a_gpu(tmp_path):
    (tmp_path / "net.onnx").write_bytes(MODEL.SerializeToString())
    engine = tk.compile(MODEL, shapes={"tokens": "1..8,1..6"}, target="cuda", tune="none")
    report = tkray.evaluate(engine, tmp_path / "net.onnx", make_rows(20), workers=1)
    assert (report.reference, report.samples, report.agreement) == ("ONNX Runtime", 20, 1)


@thorough
def test_rows_may_be_whole_calls():
    model = parse("g (float[N, 3] x) => (float[N, 3] y) { y = Softmax<axis = 0>(x) }")
    engine = tk.compile(model, shapes={"x": "1..8,3"}, target="cpu")
    rows = [{"x": normal(count, 3)} for count in (2, 2, 5)]
    for result, row in zip(tkray.predict(engine, rows).take_all(), rows, strict=True):
        assert_same(result["y"], oracle(model)(row)[0])
    with pytest.raises(Exception, match="each row must be a whole call"):
        tkray.predict(engine, [{"x": normal(3)}]).take_all()


@thorough
def test_workers_load_the_plugins_that_they_are_given(tmp_path):
    plugin = build_plugin(ROOT / "tests/plugins/kernels.c", tmp_path / "kernels.so", "cc")
    tk.converter("com.example::Double")(
        lambda graph, x: graph.custom(
            "c::scale_and_sum", [x], {"scale": 2.0}, [x, (x.dtype, x.shape[:1])]
        )[0]
    )
    graph = "g (float[2, 3] x) => (float[2, 3] y) { y = com.example.Double(x) }"
    engine = tk.compile(parse(graph, domains=["com.example"]), target="cpu", plugins=plugin)
    rows = [{"x": [1, 2, 3]}]
    assert tkray.predict(engine, rows, plugins=plugin).take_all()[0]["y"].tolist() == [2, 4, 6]
    with pytest.raises(Exception, match="kernel 'c::scale_and_sum'"):
        tkray.predict(engine, rows).take_all()


@thorough
def test_bad_data_and_options_are_named(engine):
    with pytest.raises(tk.InputError, match="no column 'truth'; it has"):
        tkray.evaluate(engine, None, make_rows(3), label="truth")
    with pytest.raises(tk.InputError, match=r"no samples|empty"):
        tkray.evaluate(engine, None, [])
    for options in ({"workers": 0}, {"gpus": 2}, {"columns": {"x": "y"}}, {"batch_size": 1.5}):
        with pytest.raises(tk.InputError, match=next(iter(options))):
            tkray.predict(engine, make_rows(3), **options)
    with pytest.raises(tk.InputError, match="is connected to Ray"):
        tkray.connect(num_cpus=2)


@thorough
def test_the_manual(port, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "tests" / "release")
    monkeypatch.chdir(tmp_path)
    scenes = importlib.import_module("scenes")
    variables = scenes.variables("deployment.md", scenes.write_files(tmp_path))
    for code in re.findall("```python\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S):
        exec(code.replace("8000", str(port)), variables)
    assert "ONNX Runtime" in capsys.readouterr().out
    assert_same(variables["result"]["output"], variables["model"](variables["x"]).numpy(), 1e-4)


@thorough
def test_another_program_joins_the_cluster(engine, tmp_path):
    engine.save(tmp_path / "net.kiln")
    program = f"""
import sys, ray, tensorkiln as tk, tensorkiln.ray as tkray
tkray.connect({ray.get_runtime_context().gcs_address!r})
rows = tkray.predict(tk.load("net.kiln"), [{{"tokens": [3]}}], workers=1).take_all()
print(sum(node["Alive"] for node in ray.nodes()), rows[0]["scores"].tolist())
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, stdout=subprocess.PIPE)
    assert f"2 {TABLE[3].tolist()}" in done.stdout.decode().splitlines()


@thorough
def test_no_row_is_lost_or_doubled_when_a_node_is_killed(engine, tmp_path):
    with another_node() as doomed:

        def on_read(index):
            if ray.get_runtime_context().get_actor_id():
                die_once(tmp_path / "killed", with_node=doomed)
                wait_for((tmp_path / "killed").exists)

        rows = make_rows()
        assert_predicted(predict_watched(engine, rows, on_read, workers=3), rows, engine)
        wait_for(lambda: doomed not in live_nodes())
