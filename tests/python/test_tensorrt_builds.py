"""Real engines. TensorRT-RTX parses and builds with no GPU; running needs one."""

import concurrent.futures
import functools
import importlib.util

import numpy as np
import pytest
import torch
import torchvision
import transformers
from backends import assert_close, randomized, relative_error, run_pytorch
from operator_cases import CASES
from tensorrt_checks import (
    BOUNDS,
    NO_GPU,
    OnnxRuntime,
    assert_real_parser_agrees,
    installed,
    needs_rtx,
    targets,
)
from test_mxnet_files import IMAGE
from test_tensorrt import SYMBOL, block, images, quantized, warp
from torch import nn

import tensorkiln as tk
from tensorkiln._tensorrt import Job, find_adapter
from tensorkiln.torch2trt import TRTModule, torch2trt, trt

needs_tensorrt = pytest.mark.skipif(
    not any(map(importlib.util.find_spec, ("tensorrt", "tensorrt_rtx"))), reason="needs TensorRT"
)


def build(model, inputs, folder, **options):
    """Gives the engine and the bare plan of its one partition."""
    engine = tk.compile(model, inputs, target="tensorrt:rtx", fallback=False, **NO_GPU, **options)
    [file] = tk.export_tensorrt(engine, folder / "net.plan")
    assert targets(engine.plan) == ["tensorrt"]
    return engine, file.path.read_bytes()


@needs_rtx
@pytest.mark.parametrize(
    "precision",
    ["fp16", *(pytest.param(each, marks=pytest.mark.thorough) for each in ("fp32", "int8"))],
)
def test_resnet50(precision, tmp_path):
    model, shapes = torchvision.models.resnet50().eval(), {0: "1..8,3,224,224"}
    x = torch.randn(2, 3, 224, 224)
    options = {"calibration": [x]} if precision == "int8" else {}
    _, plan = build(model, x, tmp_path, precision=precision, shapes=shapes, **options)
    weights = sum(x.numel() for x in model.parameters()) * int(precision.lstrip("fpint")) // 8
    assert weights * 0.95 < len(plan) < weights * 1.5


@needs_rtx
@pytest.mark.parametrize("layers", [2, pytest.param(12, marks=pytest.mark.thorough)])
def test_bert(layers, tmp_path):
    model, ids = (
        transformers.BertModel(transformers.BertConfig(num_hidden_layers=layers)).eval(),
        torch.randint(99, (2, 16)),
    )
    shapes = dict.fromkeys((0, 1), "batch=1..8,length=2..128")
    _, plan = build(model, (ids, torch.ones_like(ids)), tmp_path, precision="fp16", shapes=shapes)
    assert len(plan) > sum(x.numel() for x in model.encoder.parameters()) * 2


@needs_rtx
def test_int8():
    assert targets(quantized("tensorrt:rtx", fallback=False).plan) == ["tensorrt"]


@needs_rtx
def test_an_mxnet_model_and_its_variables(tmp_path, monkeypatch, capsys):
    build(SYMBOL, IMAGE, tmp_path)
    assert "[TensorRT]" not in capsys.readouterr().err
    monkeypatch.setenv("MXNET_TENSORRT_VERBOSE", "1")
    monkeypatch.setenv("MXNET_TENSORRT_MAX_BATCH_SIZE", "16")
    engine, _ = build(SYMBOL, IMAGE, tmp_path)
    assert engine.inputs[0].shape[0] == (1, 16)
    assert "[TensorRT] Parsing node: " in capsys.readouterr().err


@needs_rtx
def test_the_log_follows_ours_and_layers_name_their_line(tmp_path, capsys):
    build(warp, images(), tmp_path, log_level="info")
    text = capsys.readouterr().err
    assert "[TensorRT] Total Weights Memory" in text
    assert "Registering layer" not in text
    build(warp, images(), tmp_path, log_level="verbose")
    layers = [x for x in capsys.readouterr().err.splitlines() if "Registering layer: Grid" in x]
    assert f"(test_tensorrt.py:{warp.__code__.co_firstlineno + 2})" in layers[0]


@needs_rtx
@pytest.mark.parametrize("release", ["5.1", "7.0", "8.6", "11.1"])
def test_the_real_parser_reads_what_is_written_for_other_releases(release):
    with installed(find_adapter(prefers_rtx=True)):
        engine = tk.compile(
            block(), images(), target=f"tensorrt:{release}", precision="fp16", **NO_GPU
        )
    assert targets(engine.plan) == ["tensorrt"]


@needs_rtx
def test_the_real_parser_knows_every_operator_of_the_table():
    import tensorrt_rtx

    adapter = find_adapter(prefers_rtx=True)
    network = tensorrt_rtx.Builder(adapter._logger).create_network(adapter._network_flags)
    parser = tensorrt_rtx.OnnxParser(network, adapter._logger)
    names = [row.name.removeprefix("onnx::") for row in tk.operators("onnx", "tensorrt:rtx")]
    assert [name for name in [*names, "Unique"] if not parser.supports_operator(name)] == ["Unique"]


@needs_rtx
def test_partitions_go_round_what_the_real_parser_rejects(monkeypatch, capsys):
    """The parser is shown each Tanh as an operator that it does not have."""
    onnx_file = Job.onnx_file

    def with_unknown_operator(job):
        def write(path):
            job.write(path)
            with open(path, "r+b") as file:
                contents = file.read().replace(b'"\x04Tanh', b'"\x04Tanq')
                file.seek(0)
                file.write(contents)

        return onnx_file(Job(**{**vars(job), "write": write}))

    monkeypatch.setattr(Job, "onnx_file", with_unknown_operator)
    engine = tk.compile(
        lambda x: ((x * 2 + 1).tanh() * 3).relu(), images(), target="tensorrt:rtx", **NO_GPU
    )
    assert targets(engine.plan) == ["tensorrt", "cuda", "tensorrt"]
    assert engine.plan.partitions[1].operators == ("torch.Tensor.tanh",)
    assert "TensorRT's parser rejects it" in capsys.readouterr().err


@needs_rtx
def test_a_stored_plan_is_not_built_again(tmp_path, capsys):
    engine, plan = build(block(), images(), tmp_path, precision="bf16", shapes={0: "1..4,8,6,6"})
    engine.save(tmp_path / "net.kiln")
    tk.load(tmp_path / "net.kiln", target="tensorrt:rtx", log_level="info", **NO_GPU)
    assert "[TensorRT]" not in capsys.readouterr().err
    [file] = tk.export_tensorrt(tmp_path / "net.kiln", tmp_path / "again.engine")
    assert file.path.read_bytes() == plan


@needs_rtx
def test_the_builder_is_told_the_options(tmp_path, monkeypatch):
    import tensorrt_rtx

    adapter, seen = find_adapter(prefers_rtx=True), []
    configure = adapter._configure

    def spy(builder, job):
        config = configure(builder, job)
        limit = config.get_memory_pool_limit(tensorrt_rtx.MemoryPoolType.WORKSPACE)
        tf32 = config.get_flag(tensorrt_rtx.BuilderFlag.TF32)
        seen.append((limit, tf32, config.num_optimization_profiles))
        return config

    monkeypatch.setattr(adapter, "_configure", spy)
    build(block(), images(), tmp_path)
    build(
        block(), images(), tmp_path, precision="tf32", workspace=1 << 28, shapes={0: "1..4,8,6,6"}
    )
    assert seen == [(1 << 30, False, 0), (1 << 28, True, 1)]


class Showing(OnnxRuntime):
    """Its runners have an engine, as the real ones do."""

    def load(self, job, plan):
        run = super().load(job, plan)
        run.engine = "the adapter's engine"
        return run


def test_torch2trt_hands_over_its_options(monkeypatch):
    planning = functools.partial(tk.compile, **NO_GPU)  # The stand-in cannot reach a GPU's memory.
    monkeypatch.setitem(torch2trt.__globals__, "compile", planning)
    with installed(Showing("10.0")) as adapter:
        module = torch2trt(
            block(),
            list(images()),
            target="tensorrt",
            fp16_mode=True,
            max_batch_size=7,
            max_workspace_size=1 << 27,
            log_level=trt.Logger.WARNING,
        )
    [job] = adapter.jobs
    assert (job.fp16, job.workspace, job.profiles[0][2][0]) == (True, 1 << 27, 7)
    assert targets(module.network) == ["tensorrt"]
    on_the_cpu = tk.Engine(tk._native.run_plan_on_cpu(module._engine._model))
    assert TRTModule(on_the_cpu).engine == "the adapter's engine"


class OnnxRuntimeBesideTheGpu(OnnxRuntime):
    """Fetches and returns the tensors on the stream that it is given."""

    def _view(self, address, shape, dtype):
        interface = {"shape": tuple(shape), "typestr": np.dtype(dtype).str, "version": 2}
        memory = type(
            "Memory", (), {"__cuda_array_interface__": {**interface, "data": (address, False)}}
        )
        assert address % 256 == 0
        return torch.as_tensor(memory(), device="cuda")

    def _on(self, stream):
        return torch.cuda.stream(torch.cuda.ExternalStream(stream) if stream else None)

    def read(self, address, shape, dtype, stream):
        self.stream = stream
        with self._on(stream):
            return self._view(address, shape, dtype).cpu().numpy()

    def write(self, address, array, stream):
        with self._on(stream):
            self._view(address, array.shape, array.dtype).copy_(torch.from_numpy(array))


@pytest.mark.gpu
def test_partitions_and_cuda_kernels_share_the_callers_stream():
    """It needs no TensorRT."""
    with installed(OnnxRuntimeBesideTheGpu("8.4")) as adapter:
        engine = tk.compile(warp, images()[0].cuda(), target="tensorrt")
    assert targets(engine.plan) == ["tensorrt", "cuda", "tensorrt"]
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.randn(2 * 8 * 36 + 4, device="cuda")[4:].view(2, 8, 6, 6)
        assert_close(engine(x).cpu(), warp(x.cpu()))
        assert adapter.stream == torch.cuda.current_stream().cuda_stream


@pytest.fixture
def _runs_tensorrt():
    supported = {(7, 5), (8, 0), (8, 6), (8, 9), (12, 0), (12, 1)}
    is_rtx = find_adapter(prefers_rtx=False).release().startswith("rtx")
    if is_rtx and torch.cuda.get_device_capability() not in supported:
        pytest.skip("TensorRT-RTX does not list this GPU")


def executes(test):
    return pytest.mark.gpu(needs_tensorrt(pytest.mark.usefixtures("_runs_tensorrt")(test)))


@executes
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_row_executes(case, precision):
    model, options = case.make_model(), {"precision": precision, "min_partition": 1, "check": False}
    engine = tk.compile(model, case.inputs(), target="tensorrt", **options)
    assert_real_parser_agrees(engine)
    inputs = case.inputs()
    expected = run_pytorch(model, *inputs)
    assert_close(engine(*(x.cuda() for x in inputs)), expected, BOUNDS[precision])


@executes
def test_a_loaded_engine_executes_on_many_streams(tmp_path):
    model = randomized(torchvision.models.resnet18())
    example, shapes = torch.randn(2, 3, 64, 64), {0: "1..8,3,64,64"}
    tk.compile(model, example, target="tensorrt", shapes=shapes).save(tmp_path / "net.kiln")
    engine = tk.load(tmp_path / "net.kiln")
    assert engine.requires == ("tensorrt",)

    def error(x):
        with torch.cuda.stream(torch.cuda.Stream()):
            return relative_error(engine(x.cuda()).cpu(), run_pytorch(model, x))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert max(pool.map(error, [torch.randn(n, 3, 64, 64) for n in range(1, 9)])) < 1e-3


@executes
def test_torch2trt_gives_the_real_engine():
    model = nn.Sequential(nn.Conv2d(8, 4, 3), nn.ReLU()).cuda().eval()
    module = torch2trt(model, [images()[0].cuda()], target="tensorrt")
    assert type(module.engine).__name__ == "ICudaEngine"
    again = TRTModule()
    again.load_state_dict(module.state_dict())
    [x] = images()
    assert_close(again(x.cuda()), run_pytorch(model.cpu(), x))
