"""Programs that were written for torch2trt."""

import copy
import importlib
import io
import types
from pathlib import Path

import pytest
import torch
from backends import Net, assert_close, relative_error, run_pytorch
from torch import nn

import tensorkiln as tk
from tensorkiln.torch2trt import (
    DatasetCalibrator,
    Flattener,
    FolderDataset,
    ListDataset,
    TensorBatchDataset,
    TRTModule,
    torch2trt,
    torch_device_from_trt,
    torch_device_to_trt,
    torch_dtype_from_trt,
    torch_dtype_to_trt,
    trt,
    trt_version,
)


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file)


def test_the_trace_and_a_range_of_batches(device, capsys):
    model = Net(lambda net, x, y: net.conv(x).relu() + y, conv=nn.Conv2d(3, 3, 1))
    examples = [torch.randn(1, 3, 4, 4, device=device) for _ in "xy"]
    converted = torch2trt(
        copy.deepcopy(model).to(device), examples, log_level=trt.Logger.VERBOSE, max_batch_size=3
    )
    assert "Found 'torch.nn.Conv2d.forward' (converter available)" in capsys.readouterr().err
    for batch in (1, 2, 3):
        x, y = torch.randn(2, batch, 3, 4, 4)
        assert_close(converted(x.to(device), y.to(device)), run_pytorch(model, x, y))
    with pytest.raises(tk.InputError, match=r"1\.\.3"):
        converted(*torch.randn(2, 4, 3, 4, 4, device=device))


def test_the_state_dict_restores_a_nested_module(device):
    model, x = nn.Linear(8, 4).to(device), torch.randn(2, 8, device=device)
    converted = torch2trt(model, [torch.randn_like(x)], ["in"], ["out"], trt.Logger.ERROR, True)
    restored = nn.Sequential(TRTModule())
    restored.load_state_dict(through_a_file(nn.Sequential(converted).state_dict()))
    assert (restored[0].input_names, restored[0].output_names) == (["in"], ["out"])
    for each in (restored, copy.deepcopy(restored), TRTModule(converted.engine.serialize())):
        assert relative_error(each(x), model(x)) < 5e-3


def test_a_stored_state_dict_of_version_1_loads():
    """Never write this file again: it stands for those that users keep."""
    restored = TRTModule()
    restored.load_state_dict(torch.load(Path(__file__).parent / "data" / "trt_module_v1.pth"))
    assert (restored.input_names, restored.output_names) == (["A", "B"], ["N", "Y"])
    a, b = torch.randint(9, (3,)), torch.randn(3, 3)
    expected = {"y": (b @ torch.arange(6.0).view(3, 2)).relu(), "n": a + 1}
    assert_close(restored({"a": a, "b": b}), expected)


def test_an_operator_with_no_converter_runs_in_pytorch_with_a_warning(device, capsys):
    model = Net(lambda net, x: torch.linalg.matrix_exp(x.tanh() / 2).relu() + x)
    converted = torch2trt(model, [torch.randn(2, 3, 3, device=device)], max_batch_size=4)
    assert "matrix_exp(x.tanh() / 2)" in capsys.readouterr().err
    restored = TRTModule()
    restored.load_state_dict(through_a_file(converted.state_dict()))
    x = torch.randn(3, 3, 3, device=device)
    for each in (converted, restored, copy.deepcopy(converted)):
        assert_close(each(x), model(x))


def test_nested_inputs_with_their_shapes():
    model = Net(lambda net, parts, count: {"sum": parts["b"].sum(0) + parts["a"], "n": count + 1})

    def draw(rows):
        return [{"b": torch.randn(rows, 2), "a": torch.randn(2)}, torch.randint(9, (1,))]

    def shapes(rows):
        return [{"a": (2,), "b": (rows, 2)}, (1,)]

    converted = torch2trt(model, draw(3), min_shapes=shapes(2), max_shapes=shapes(6))
    inputs = draw(6)
    assert_close(converted(*inputs), model(*inputs))
    state = through_a_file(converted.state_dict())
    assert state["input_flattener"] == {"schema": [{"a": 0, "b": 1}, 2], "size": 3}
    with pytest.raises(tk.InputError, match="max_shapes must nest like the inputs"):
        torch2trt(model, draw(3), max_shapes=[{"a": (2,)}, (1,)])


@pytest.mark.parametrize("in_folder", [False, True])
def test_a_recorded_data_set_gives_the_ranges(in_folder, tmp_path):
    model, dataset = (
        nn.Linear(3, 2),
        FolderDataset(tmp_path / "new") if in_folder else ListDataset(),
    )
    with dataset.record(model):
        for rows in (2, 7, 4):
            model(torch.randn(rows, 3))
    model(torch.randn(9, 3))
    assert dataset.median_numel_shapes() == ((4, 3),)
    assert dataset.infer_dynamic_axes(flat=True) == [[0]]
    converted = torch2trt(model, dataset)
    assert converted.engine.inputs[0].shape == ((2, 7), 3)
    x = torch.randn(5, 3)
    assert_close(converted(x), run_pytorch(model, x))


def test_a_batch_data_set_gives_rows():
    first, second = torch.randn(2, 3), torch.randn(1, 3)
    dataset = TensorBatchDataset([first])
    dataset.insert([second])
    assert_close(list(dataset), [[first[:1]], [first[1:]], [second]])
    with pytest.raises(ValueError, match="empty"):
        torch2trt(nn.ReLU(), TensorBatchDataset())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"default_device_type": trt.DeviceType.DLA, "gpu_fallback": False}, "DLA"),
        ({"log_level": "loud"}, "log_level"),
        ({"input_names": ["a", "b"]}, "input_names"),
        ({"max_batch_size": 1}, "min <= opt <= max"),
    ],
)
def test_what_cannot_apply_is_refused_by_name(options, message):
    with pytest.raises(tk.Error, match=message):
        torch2trt(nn.ReLU(), [torch.randn(2)], **options)


def test_dla_falls_back_with_a_warning():
    model = nn.ReLU()
    with pytest.warns(UserWarning, match="DLA"):
        torch2trt(model, [torch.randn(2)], device_types={model: trt.DeviceType.DLA}, unknown=1)


def test_a_foreign_state_dict_is_refused():
    old = {"engine": bytearray(b"ftrt" * 40), "input_names": ["a"], "output_names": ["b"]}
    with pytest.raises(tk.FormatError, match="holds a TensorRT plan; convert the model again"):
        TRTModule().load_state_dict(old)
    with pytest.raises(tk.FormatError, match="newer release"):
        TRTModule().load_state_dict({**old, "tensorkiln_version": 3})
    with pytest.raises(tk.InputError, match="no engine"):
        TRTModule()(torch.randn(2))


def test_versions_compare_as_numbers():
    assert "7.0" < trt_version() < "100"
    assert not trt_version() != f"{trt_version()}.0"  # noqa: SIM202
    assert trt_version().major == int(trt_version().partition(".")[0])


def test_a_serialized_engine_is_bound_by_its_names(device):
    model = Net(lambda net, parts: {"z": parts["b"] - parts["a"], "y": parts["b"] * 2})
    a, b = torch.randn(2, 3, device=device)
    examples = [{"b": torch.randn_like(b), "a": torch.randn_like(a)}]
    plan = torch2trt(model, examples, ["A", "B"], ["Y", "Z"]).engine.serialize()
    with trt.Logger() as logger, trt.Runtime(logger) as runtime:
        engine = runtime.deserialize_cuda_engine(plan)

    assert_close(TRTModule(engine)({"a": a, "b": b}), {"z": b - a, "y": b * 2})
    assert_close(TRTModule(engine, ["A", "B"], ["Y", "Z"])(a, b), (b * 2, b - a))
    nesting = Flattener.from_value([(a, b)]), Flattener.from_value({"only": a})
    assert_close(TRTModule(engine, ["A", "B"], ["Y"], *nesting)((a, b)), {"only": b * 2})
    restored = TRTModule()
    restored.load_state_dict(through_a_file(TRTModule(engine, ["B", "A"], ["Z"]).state_dict()))
    assert_close(restored(b, a), b - a)
    with pytest.raises(tk.InputError, match="takes 2 arguments"):
        restored(a)
    with pytest.raises(tk.InputError, match="must name each of"):
        TRTModule(engine, ["A", "A"])


def test_the_profiler_hears_of_each_call(device, capsys):
    converted, x = torch2trt(nn.ReLU(), [torch.randn(3, device=device)]), torch.randn(3)
    assert converted.context.engine is converted.engine
    converted(x.to(device))
    assert capsys.readouterr().out == ""
    converted.enable_profiling()
    assert_close(converted(x.to(device)), x.relu())
    assert capsys.readouterr().out.count("ms\n") == 1

    heard = []
    converted.context.profiler = types.SimpleNamespace(report_layer_time=lambda *a: heard.append(a))
    converted.enable_profiling()
    converted(x.to(device))
    assert [name for name, _ in heard] == ["engine"]
    with pytest.raises(tk.UnsupportedError, match="execute_v2"):
        converted.context.execute_v2([])


@pytest.mark.gpu
def test_a_call_is_queued_on_the_current_stream_and_takes_any_strides():
    model = nn.Linear(8, 4).cuda()
    converted = torch2trt(model, [torch.randn(2, 8, device="cuda")], max_batch_size=16)
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        x = torch.randn(8, 16, device="cuda").t()
        first, second = converted(x), converted(-x)
    stream.synchronize()
    assert first.is_cuda
    assert_close((first, second), (run_pytorch(model, x), run_pytorch(model, -x)), 1e-4)


def test_the_calibrator_gives_each_item_once(tmp_path):
    items = [[torch.randn(2), {"k": torch.randn(3)}] for _ in range(2)]
    calibrator = DatasetCalibrator(items, cache_file=tmp_path / "cache")
    addresses = [[x.data_ptr(), parts["k"].data_ptr()] for x, parts in items]
    assert [calibrator.get_batch(["names"]) for _ in range(3)] == [*addresses, []]
    assert calibrator.get_algorithm() == trt.CalibrationAlgoType.ENTROPY_CALIBRATION_2
    assert calibrator.read_calibration_cache() is None
    calibrator.write_calibration_cache(b"scales")
    assert calibrator.read_calibration_cache() == b"scales"


def test_the_function_and_its_module_share_a_name():
    package = importlib.import_module("tensorkiln.torch2trt")
    assert package.torch2trt is torch2trt
    for module in ("tensorkiln.torch2trt", "tensorkiln.torch2trt.torch2trt"):
        names = {}
        exec(f"from {module} import *", names)
        assert (names["torch2trt"], names["trt"], names["torch"]) == (torch2trt, trt, torch)
        assert {"np", "tensorrt_converter", "make_size_wrapper", "TRTModule"} <= names.keys()


def tensorrt_enumerator(kind, name, number):
    """Like those of TensorRT's bindings, it is neither an int nor an Enum."""
    return type(kind, (), {"name": name, "__int__": lambda self: number})()


def test_tensorrt_s_own_enumerators_are_taken(capsys):
    torch2trt(
        nn.ReLU(),
        [torch.randn(2)],
        log_level=tensorrt_enumerator("Severity", "VERBOSE", 4),
        default_device_type=tensorrt_enumerator("DeviceType", "GPU", 0),
    )
    assert "Found 'torch.nn.ReLU.forward'" in capsys.readouterr().err
    half = tensorrt_enumerator("DataType", "HALF", 1)
    assert torch_dtype_from_trt(half) == torch.float16
    assert torch_dtype_to_trt(torch.float16) == half != torch_dtype_to_trt(torch.float32)
    for kind in ("cpu", "cuda"):
        assert torch_device_from_trt(torch_device_to_trt(torch.device(kind))).type == kind


def test_the_rest_of_tensorrt_is_refused_by_name():
    assert not hasattr(trt, "Builder")
    with pytest.raises(tk.UnsupportedError, match=r"get_plugin_registry.*tk\.converter"):
        trt.get_plugin_registry()
