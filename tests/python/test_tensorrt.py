"""The TensorRT target with no TensorRT. test_tensorrt_operators.py has the operator tables."""

import csv
import json
import runpy
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from backends import Net, assert_close, randomized, run_pytorch
from onnx_exports import compare
from onnx_models import normal, oracle, parse
from tensorrt_checks import (
    MXNET_CASES,
    NO_GPU,
    OPSETS,
    MxnetRow,
    OnnxRuntime,
    check_model,
    installed,
    nodes_in,
    on_cpu,
    operators_of,
    saved,
    targets,
)
from test_cli import report, tensorkiln
from test_mxnet_files import IMAGE, RECORDED, write_symbol
from torch import nn
from torch.nn import functional

import tensorkiln as tk

ROOT = Path(__file__).parents[2]
SYMBOL = RECORDED / "module-symbol.json"


@pytest.fixture(autouse=True)
def _nothing_installed():
    with installed(None):
        yield


def images(batch=2):
    return (torch.randn(batch, 8, 6, 6),)


def block():
    def body(net, x):
        y = net.pool(torch.relu(net.norm(net.conv(x)) + x))
        return net.head(y.flatten(1)).softmax(1)

    layers = {"conv": nn.Conv2d(8, 8, 3, padding=1), "norm": nn.BatchNorm2d(8)}
    return Net(body, **layers, pool=nn.MaxPool2d(2), head=nn.Linear(72, 5))


def operators_in(adapter):
    return [node.op_type for model in adapter.models for node in nodes_in(model.graph)]


@pytest.mark.parametrize("release", OPSETS)
def test_every_release_takes_a_convolutional_network_whole(release):
    plan, _ = check_model(block(), images, release)
    assert targets(plan) == ["tensorrt"]
    assert len(plan.partitions[0].operators) == 8
    assert plan.steps == []


@pytest.mark.parametrize(
    ("function", "operator", "without", "first"),
    [
        (lambda x: functional.layer_norm(x, (6,)), "LayerNormalization", "8.5", "8.6"),
        (functional.gelu, "Gelu", "9.0", "10.0"),
        (functional.gelu, "Erf", "6.0", "7.0"),
        (lambda x: (x * 2).floor().mul(0.5).round(), "Round", "8.0", "8.2"),
        (lambda x: (x > 0) ^ (x.abs() > 1), "Xor", "8.2", "8.4"),
        (lambda x: x.log().amax(1), "IsNaN", "8.0", "8.2"),
        (lambda x: x.cumsum(3), "CumSum", "7.0", "8.0"),
    ],
)
def test_what_a_release_lacks_is_spelled(function, operator, without, first):
    for release in (without, first):
        plan, adapter = check_model(lambda x: function(x * 3), images, release)
        assert targets(plan) == ["tensorrt"]
        assert (operator in operators_in(adapter)) == (release == first)


def warp(x):
    y = x.tanh() * 2
    return functional.grid_sample(y, y[:, :2].permute(0, 2, 3, 1), align_corners=False).exp() + 1


def test_what_cannot_be_spelled_stays_out_and_names_its_release(capsys):
    for release in ("8.2", "8.4"):
        plan, _ = check_model(warp, images, release)
        assert targets(plan) == ["tensorrt", "cuda", "tensorrt"]
        assert plan.partitions[1].operators == ("torch.nn.functional.grid_sample",)
        for text in (plan.partitions[1].reason, capsys.readouterr().err, repr(plan)):
            assert "from TensorRT 8.5" in text
            assert f"test_tensorrt.py:{warp.__code__.co_firstlineno + 2}" in text
    assert "TensorRT 8.4 has no GridSample" in plan.partitions[1].reason
    plan, adapter = check_model(warp, images, "8.5")
    assert targets(plan) == ["tensorrt"]
    assert "GridSample" in operators_in(adapter)


def test_without_fallback_one_error_lists_everything():
    def model(x):
        return warp(x).double().sqrt()

    with pytest.raises(tk.UnsupportedError, match=r"(?s)has no GridSample.*compute in float64"):
        tk.inspect(model, images(), target="tensorrt:8.4", fallback=False)
    lone = tk.inspect(nn.ReLU(), images(), target="tensorrt", fallback=False, min_partition=9)
    assert targets(lone) == ["tensorrt"]


def test_the_whole_ladder():
    def model(x):
        return (torch.special.i0((x.tanh() + 1).double().sqrt().float()) * 2).relu()

    plan, _ = check_model(model, images, "10.0", keep_in_torch=torch.special.i0)
    assert targets(plan) == ["tensorrt", "cuda", "pytorch", "tensorrt"]


@pytest.mark.parametrize(
    ("layers", "least", "expected"),
    [
        ([nn.ReLU()], 2, "cuda"),
        ([nn.ReLU()], 1, "tensorrt"),
        ([nn.ReLU(), nn.Identity()], 2, "tensorrt"),
        ([nn.Identity(), nn.ReLU()], 2, "tensorrt"),
        ([nn.Conv2d(8, 4, 1), nn.BatchNorm2d(4)], 2, "tensorrt"),
        ([nn.Conv2d(8, 4, 1), nn.BatchNorm2d(4)], 3, "cuda"),
    ],
)
def test_calls_are_counted_before_clean_up(layers, least, expected):
    model = randomized(nn.Sequential(*layers))
    plan, _ = check_model(model, images, "10.0", min_partition=least)
    assert targets(plan) == [expected]
    assert len(plan.partitions[0].operators) == len(layers)
    assert ("min_partition" in plan.partitions[0].reason) == (expected == "cuda")


def test_the_nodes_of_a_file_are_counted_too(tmp_path):
    for text, expected in (("y = Relu(x)", "cuda"), ("t = Relu(x) y = Identity(t)", "tensorrt")):
        model = parse(f"g (float[2,3] x) => (float[2,3] y) {{ {text} }}")
        assert targets(tk.inspect(model, target="tensorrt")) == [expected]
    nodes = ["data", ("relu", [0], {}), ("_copy", [1], {})]
    for count, expected in ((2, "cuda"), (3, "tensorrt")):
        write_symbol(tmp_path / "a-symbol.json", *nodes[:count])
        plan = tk.inspect(tmp_path / "a-symbol.json", normal(2, 3), target="tensorrt")
        assert targets(plan) == [expected]


def test_what_mxnets_integration_refused_goes_in(tmp_path):
    def is_wanted(node):
        attributes = node.get("attrs", {})
        return (
            (node["op"], attributes.get("dim")) == ("Concat", "0")
            or (
                node["op"] in ("Convolution", "FullyConnected", "Pooling")
                and {"NHWC", "full", "same"} & {*attributes.values()}
            )
            or (node["op"] == "FullyConnected" and attributes.get("no_bias") == "True")
        )

    names = [name for name, x in MXNET_CASES.items() if any(map(is_wanted, x["symbol"]["nodes"]))]
    assert len(names) >= 5
    for name in names:
        path, _ = next(saved(MxnetRow(name), tmp_path))
        engine = tk.load(path, target="tensorrt:8.6", tune="none", **NO_GPU)
        assert targets(engine.plan) == ["tensorrt"], engine.plan


def test_ranges_become_a_profile():
    model = block()
    with installed(OnnxRuntime("8.6")) as adapter:
        engine = tk.compile(model, images(3), target="tensorrt", shapes={0: "1..9,8,6,6"}, **NO_GPU)
        for batch in (1, 9):
            inputs = images(batch)
            assert_close(on_cpu(engine)(*inputs), run_pytorch(model, *inputs))
    [job] = adapter.jobs
    assert job.profiles == [([1, 8, 6, 6], [3, 8, 6, 6], [9, 8, 6, 6])]
    assert (job.workspace, job.tf32, job.fp16, job.log_level) == (1 << 30, False, False, "warning")


def test_a_size_that_no_input_of_a_partition_shows():
    def model(x):
        flat = x.double().flatten().float()
        return (flat.relu().reshape(x.shape) + 1).softmax(1)

    shapes = {0: ((1, 5), (2, 7))}
    with installed(OnnxRuntime("10.0")):
        engine = tk.compile(model, torch.randn(3, 4), target="tensorrt", shapes=shapes, **NO_GPU)
        assert targets(engine.plan) == ["cuda", "tensorrt"]
        for x in (torch.randn(5, 2), torch.randn(1, 7)):
            assert_close(on_cpu(engine)(x), model(x))


@pytest.mark.parametrize(
    "start", [lambda a, b: b.shape[0], lambda a, b: a.shape[0] // 4 * 4 - 2], ids=["other", "own"]
)
def test_a_size_that_may_leave_its_profile_stays_out(start):
    """It is least and greatest elsewhere than at the ends of the ranges."""

    def model(a, b):
        return (a[start(a, b) :].double().sqrt().float() * 2 + 1).relu(), b.exp() + 1

    examples, shapes = (torch.rand(13), torch.rand(3)), {0: "9..22", 1: "2..5"}
    with installed(OnnxRuntime("10.0")):
        engine = tk.compile(model, examples, target="tensorrt", shapes=shapes, **NO_GPU)
        for sizes in ((22, 2), (9, 5), (19, 2), (12, 4)):
            inputs = [torch.rand(size) for size in sizes]
            assert_close(on_cpu(engine)(*inputs), model(*inputs))
    assert "tensorrt" in targets(engine.plan)
    assert "does not grow with the inputs'" in repr(engine.plan)


def test_borders_of_every_kind():
    def model(x, y):
        z = x * 2 + 1
        x.add_(1)
        return z, z, z.t(), x, y, z.expand(2, 3, 4), z > 0, z.argmax(1), torch.ones(2), z.sum()

    for release in ("7.0", "8.6", "11.1"):
        plan, _ = check_model(model, lambda: (torch.randn(4, 3).t(), torch.randn(2)), release)
        assert "tensorrt" in targets(plan)


def test_sizes_that_depend_on_data_stay_out():
    def model(x):
        kept = (x * 2 + 1)[x > 0]
        return (kept.exp() * 3).sum() * x.tanh() + 1

    plan, _ = check_model(model, images, "10.0")
    assert targets(plan) == ["tensorrt", "cuda", "tensorrt"]
    assert "depends on data" in plan.partitions[1].reason


def test_a_range_too_large_for_tensorrt_says_what_to_do():
    model = parse("g (float[n,m,2] x) => (float[n,m,2] y) { t = Relu(x) y = Exp(t) }")
    [partition] = tk.inspect(model, target="tensorrt").partitions
    assert "narrow the ranges with `shapes`" in partition.reason


def test_old_releases_take_indices_but_no_wide_integers():
    table = nn.Embedding(9, 4)

    def lookup(ids):
        return table(ids) * (ids != 0).unsqueeze(-1)

    plan, adapter = check_model(lookup, lambda: (torch.randint(9, (2, 5)),), "8.6")
    assert (targets(plan), adapter.jobs[0].inputs) == (["tensorrt"], [("ids", "int32")])

    def wide():
        return torch.randint(2**40, 2**41, (2, 5)), torch.randint(2**40, 2**41, (2, 5))

    for model in (lambda a, b: a * 3 + 1, lambda a, b: ~(a < b), lambda a, b: (a % 7).float()):
        assert targets(check_model(model, wide, "9.0")[0]) == ["tensorrt"]
        assert "from TensorRT 9.0" in check_model(model, wide, "8.6")[0].partitions[0].reason


def test_clamping_an_input_that_becomes_a_real_number_is_reported(capsys):
    def seconds(milliseconds):
        return (milliseconds - 5).float() / 1000

    def warns(model, release):
        tk.inspect(model, torch.randint(9, (2, 5)), target=f"tensorrt:{release}")
        return "clamped before it becomes a real number at " in capsys.readouterr().err

    assert warns(seconds, "8.6")
    assert not warns(seconds, "9.0")
    assert not warns(lambda ids: (ids != 0).float() * 2, "8.6")
    check_model(seconds, lambda: (torch.randint(2**40, 2**41, (2, 5)),), "9.0")


def types_read(model):
    inferred = onnx.shape_inference.infer_shapes(model).graph
    types = {x.name: x.type.tensor_type.elem_type for x in [*inferred.value_info, *inferred.input]}
    return {node.op_type: types.get(node.input[0]) for node in inferred.node}


def test_fp16_is_in_the_graph_but_not_in_norms_or_softmax():
    first = nn.Sequential(nn.Conv2d(8, 8, 1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 8, 1))
    model = nn.Sequential(*first, nn.LayerNorm(3), nn.Linear(3, 3), nn.Softmax(-1))
    _, adapter = check_model(model, images, "11.1", 5e-3, precision="fp16")
    types = types_read(adapter.models[0])
    assert {types[name] for name in ("Conv", "Relu", "MaxPool", "MatMul")} == {10}
    assert {types[name] for name in ("LayerNormalization", "Softmax")} == {onnx.TensorProto.FLOAT}
    assert adapter.jobs[0].fp16
    assert adapter.jobs[0].inputs[0][1] == adapter.jobs[0].outputs[0][1] == "float32"


@pytest.mark.parametrize("release", ["7.0", "8.5", "8.6", "11.1"])
def test_norms_take_values_whose_squares_pass_fp16(release):
    def body(net, x):
        y = net.linear(x)
        by_hand = y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-6)
        norms = net.rms(y), net.group(y), net.layer(y), functional.normalize(y, dim=-1)
        return by_hand, y.log_softmax(-1), *norms

    norms = {"rms": nn.RMSNorm(8), "group": nn.GroupNorm(2, 4), "layer": nn.LayerNorm(8)}
    model = Net(body, linear=nn.Linear(8, 8), **norms)
    plan, adapter = check_model(
        model, lambda: (torch.randn(2, 4, 8) * 3000,), release, 5e-3, precision="fp16"
    )
    assert targets(plan) == ["tensorrt"]
    graph = onnx.shape_inference.infer_shapes(adapter.models[0]).graph
    halves = {x.name for x in graph.value_info if x.type.tensor_type.elem_type == 10}
    narrow = {node.op_type for node in graph.node if node.output[0] in halves}
    assert "MatMul" in narrow
    assert narrow <= {"MatMul", "Add", "Cast", "Reshape"}


def quantized(target, **options):
    calibration = [(torch.randn(2, 8, 6, 6, generator=torch.Generator().manual_seed(1)),)]
    torch.manual_seed(0)
    options |= {"precision": "int8", "calibration": calibration, "check": False, **NO_GPU}
    return tk.compile(block(), images(), target=target, **options)


@pytest.mark.parametrize("release", ["8.0", "8.6", "11.1"])
def test_int8_is_in_the_graph(release):
    with installed(OnnxRuntime(release)) as adapter:
        engine, native = on_cpu(quantized("tensorrt")), quantized("cpu")
        [x] = images()
        assert_close(engine(x), native(x), 5e-3)
    assert (targets(engine.plan), adapter.jobs[0].int8) == (["tensorrt"], True)
    graph = adapter.models[0].graph
    makers = {name: node.op_type for node in graph.node for name in node.output}
    products = [node for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    assert len(products) == 2
    assert {makers[name] for node in products for name in node.input[:2]} == {"DequantizeLinear"}


def test_int8_needs_a_scale_for_each_channel():
    plan = quantized("tensorrt:7.2", tune="none").plan
    assert "for each channel; it goes in from TensorRT 8.0" in plan.partitions[0].reason


def test_a_converter_for_some_releases():
    @torch.library.custom_op("kiln_tensorrt::swish", mutates_args=())
    def swish(x: torch.Tensor) -> torch.Tensor:
        return x * x.sigmoid()

    swish.register_fake(torch.empty_like)
    register = tk.converter(
        "kiln_tensorrt::swish", target="tensorrt", versions={"tensorrt": ">=8.6,<11"}
    )
    register(lambda graph, x: graph.mul(x, graph.sigmoid(x)))
    for release, applies in {"8.5": False, "10.0": True, "11.1": False, "rtx-1.7": False}.items():
        plan, _ = check_model(lambda x: swish(x + 1), images, release)
        assert ("pytorch" not in targets(plan)) == applies
        rows = tk.operators("aten", f"tensorrt:{release}")
        assert ("kiln_tensorrt::swish" in [row.name for row in rows]) == applies


class Picky(OnnxRuntime):
    def parse(self, job):
        return [(name, "no tanh today") for name in job.nodes if "Tanh" in name]


class Vague(Picky):
    def parse(self, job):
        return [("", words) for _, words in super().parse(job)]


class Late(OnnxRuntime):
    def build(self, job):
        return "no tanh today" if any("Tanh" in name for name in job.nodes) else super().build(job)


@pytest.mark.parametrize("kind", [Picky, Vague, Late])
def test_partitions_go_round_what_tensorrt_rejects(kind, capsys):
    def model(x):
        return ((x * 2 + 1).tanh() * 3).relu()

    with installed(kind("10.0")) as adapter:
        engine = tk.compile(model, images(), target="tensorrt", **NO_GPU)
        x = images()
        assert_close(on_cpu(engine)(*x), model(*x))
        with pytest.raises(tk.UnsupportedError, match="no tanh today"):
            tk.compile(model, x, target="tensorrt", fallback=False, **NO_GPU)
    assert targets(engine.plan) == ["tensorrt", "cuda", "tensorrt"]
    assert "Tanh" not in operators_in(adapter)
    assert " it: no tanh today" in capsys.readouterr().err


class Skewed(OnnxRuntime):
    def write(self, address, array, stream):
        super().write(address, array * np.float32(1.01), stream)


def test_verify_runs_the_partitions_and_says_what_it_compared(tmp_path):
    model = block()

    def verify(adapter, other=model):
        with installed(adapter):
            engine = on_cpu(tk.compile(model, images(), target="tensorrt", **NO_GPU))
            return tk.verify(engine, other, images(), reproducer=tmp_path / "failure")

    right, wrong = verify(OnnxRuntime("10.0")), verify(Skewed("10.0"))
    assert right.ok
    assert right.outputs[0].error < 1e-5
    assert wrong.outputs[0].error == pytest.approx(0.01, rel=0.01)
    assert wrong.first_divergence.cause == "unknown"
    assert "lies in a TensorRT partition" in wrong.first_divergence.explanation
    assert not (tmp_path / "failure").exists()
    for each in (right, wrong):
        assert "Only the outputs were compared, because TensorRT" in each.text
    assert verify(OnnxRuntime("10.0"), block()).first_divergence.cause == "pass"


def test_a_partition_that_cannot_be_built_falls_back(capsys):
    adapter = OnnxRuntime("10.0")
    adapter.build = lambda job: "no tactic"
    with installed(adapter):
        engine = tk.compile(block(), images(), target="tensorrt", **NO_GPU)
    assert (targets(engine.plan), engine.requires) == (["cuda"], ())
    assert "cannot build it: no tactic" in capsys.readouterr().err


def test_the_plan_is_stored_and_built_again_for_another_release_or_gpu(tmp_path, capsys):
    model, path, x = block(), tmp_path / "net.kiln", images()
    with installed(OnnxRuntime("10.0")):
        tk.compile(model, images(), target="tensorrt", precision="fp16", **NO_GPU).save(path)

    def builds(adapter):
        with installed(adapter):
            engine = tk.load(path, target="tensorrt:10.0", **NO_GPU)
            assert_close(on_cpu(engine)(*x), run_pytorch(model, *x), 5e-3)
        return len(adapter.jobs)

    assert builds(OnnxRuntime("10.0")) == 0
    assert capsys.readouterr().err == ""
    assert builds(OnnxRuntime("11.1")) == 1
    assert "is for a stand-in for 10.0, so it is built again" in capsys.readouterr().err
    assert builds(OnnxRuntime("8.6")) == 1  # Which has to be planned for anew.
    elsewhere = OnnxRuntime("10.0")
    elsewhere.identity = lambda gpu: "10.0 on another GPU"
    assert builds(elsewhere) == 1
    wary = OnnxRuntime("10.0")
    wary.load = lambda job, plan: OnnxRuntime.load(wary, job, plan) if wary.jobs else None
    assert builds(wary) == 1


def test_asking_to_build_without_tensorrt_is_one_line():
    for target, package in {"tensorrt": "tensorrt`", "tensorrt:rtx": "tensorrt-rtx`"}.items():
        with pytest.raises(tk.UnsupportedError, match=f"pip install {package}") as caught:
            tk.compile(SYMBOL, IMAGE, target=target)
        assert "\n" not in str(caught.value)


def test_an_engine_runs_where_there_is_no_tensorrt(tmp_path, capsys):
    model, x = block(), images()
    engine = tk.compile(model, images(), target="tensorrt:8.6", tune="none")
    assert engine.requires == ("tensorrt",)
    engine.save(tmp_path / "net.kiln")
    assert_close(tk.load(tmp_path / "net.kiln", **NO_GPU)(*x), run_pytorch(model, *x))
    assert "built for tensorrt:8.6, but will run on the CPU" in capsys.readouterr().err


@pytest.mark.parametrize("release", ["5", "12", "", "8.x", "latest", "rtx1.5", "rtx-8.6", "8..6"])
def test_a_release_that_does_not_exist(release):
    with pytest.raises(tk.InputError, match=r"'tensorrt:5\.1' to"):
        tk.inspect(SYMBOL, IMAGE, target=f"tensorrt:{release}")


def test_onnx_with_its_command(tmp_path):
    model, path = block(), tmp_path / "it's $here.onnx"
    options = {"precision": "fp16", "shapes": {0: "1..9,8,6,6"}}
    endings = {
        "7.0": "--workspace=1024 --fp16",
        "8.6": "--memPoolSize=workspace:1024 --fp16 --noTF32",
        "10.3": "--memPoolSize=workspace:1024 --stronglyTyped --noTF32",
        "11": "--memPoolSize=workspace:1024 --noTF32",
    }
    for release, ending in endings.items():
        [file] = tk.export_tensorrt(model, path, images(), target=f"tensorrt:{release}", **options)
        name = onnx.load(file.path).graph.input[0].name
        assert shlex.split(file.command) == [
            *("trtexec", f"--onnx={path}", f"--saveEngine={path.with_suffix('.plan')}"),
            *(f"--{end}Shapes={name}:{n}x8x6x6" for end, n in (("min", 1), ("opt", 2), ("max", 9))),
            *ending.split(),
        ]
        compare(path, model, images(5), bound=5e-3)


def test_names_stay_text_and_keep_their_meaning(tmp_path):
    model = parse("g (float[n,3] x, float[n,3] w) => (float[n,3] y) { t = Sub(x, w) y = Relu(t) }")
    for i, name in enumerate(["input:0,'$(x)", "value0"]):
        model.graph.input[i].name = model.graph.node[0].input[i] = name
    model.graph.node[0].name = "a\nb{}%n"
    [file] = tk.export_tensorrt(model, tmp_path / "m.onnx", shapes={0: "1..4,3"})
    assert "--minShapes=value0_:1x3,value0:1x3" in shlex.split(file.command)
    assert onnx.load(file.path).graph.node[0].name.startswith("a\nb{}%n/")
    x, w = normal(2, 3), normal(3, 2).T.copy()
    assert_close(oracle(file.path)({"value0_": x, "value0": w}), [np.maximum(x - w, 0)])


def test_several_partitions_are_several_files(tmp_path, capsys):
    files = tk.export_tensorrt(warp, tmp_path / "w.onnx", images(), target="tensorrt:8.4")
    assert [file.path.name for file in files] == ["w.0.onnx", "w.1.onnx"]
    assert "only TensorRT's part of the model" in capsys.readouterr().err
    with pytest.raises(tk.UnsupportedError, match=r"no part of the model(?s:.*)min_partition"):
        tk.export_tensorrt(nn.ReLU(), tmp_path / "w.onnx", images())
    with pytest.raises(tk.InputError, match="is for cpu, not for TensorRT"):
        tk.export_tensorrt(tk.compile(SYMBOL, IMAGE, target="cpu"), tmp_path / "w.plan")


def test_the_command(tmp_path):
    shape = "--shape=data=" + ",".join(map(str, IMAGE.shape))
    [file] = report("export", SYMBOL, shape, "--target=tensorrt:8.6", "-o", tmp_path / "m.onnx")
    assert file["command"].startswith("trtexec --onnx=")
    expected = tk.compile(SYMBOL, IMAGE, target="cpu").run({"data": IMAGE})
    assert_close(oracle(file["path"])({"data": IMAGE}), list(expected.values()))

    engine = tmp_path / "m.kiln"
    with installed(OnnxRuntime("8.6")) as adapter:
        tk.compile(SYMBOL, IMAGE, target="tensorrt", **NO_GPU).save(engine)
    assert report("inspect", engine)["requires"] == ["tensorrt"]
    tensorkiln("export", engine, "-o", tmp_path / "m.plan")
    assert onnx.load_from_string((tmp_path / "m.plan").read_bytes()) == adapter.models[0]
    np.save(tmp_path / "x.npy", IMAGE)
    assert "requires tensorrt" in tensorkiln("run", engine, tmp_path / "x.npy", status=1).stderr
    tensorkiln("run", engine, tmp_path / "x.npy", "--target=cpu")
    tensorkiln("export", SYMBOL, shape, "-o", tmp_path / "other.plan", status=2)
    tensorkiln("ops", "--target=tensorrt:4", status=2)


def test_the_table_by_release():
    text = tensorkiln("ops", "--target", "tensorrt:8.6").stdout
    assert "onnx::LayerNormalization (target tensorrt, tensorrt>=8.6; only on floating" in text
    rows = json.loads(tensorkiln("ops", "--target", "tensorrt:8.6", "--json").stdout)
    assert {row["name"] for row in rows} == operators_of("8.6")
    assert "onnx::Gelu" in operators_of("10.0") - operators_of("9.3")
    assert "onnx::Attention" in operators_of("10.14") - operators_of("10.5")
    assert "onnx::Gelu" in operators_of("rtx-1.0")


def test_the_page_is_up_to_date():
    script = runpy.run_path(ROOT / "scripts/tensorrt_table.py")
    assert script["PAGE"].read_text() == script["page"](), "run `make operator-table`"


def test_the_table_agrees_with_the_survey_of_the_parser():
    survey = ROOT.parent / "shared/reference/tensorrt-ops.csv"
    if not survey.is_file():
        pytest.skip("needs ../shared/reference/tensorrt-ops.csv")
    expected = {
        f"onnx::{row['op']}": ">=" + row["first_version"]
        for row in csv.DictReader(survey.read_text().splitlines())
        if row["first_version"] != "none" and "experimental ONNX" not in row["restriction"]
    }
    rows = [row for row in tk.operators("onnx", "tensorrt:11.1") if not row.user]
    assert {row.name: row.versions["tensorrt"] for row in rows} == expected
