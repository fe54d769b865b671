"""Programs that were written for torch2trt."""

import copy
import io

import pytest
import torch
from backends import Net, assert_close, relative_error, run_pytorch
from torch import nn

import tensorkiln as tk
from tensorkiln.torch2trt import (
    FolderDataset,
    ListDataset,
    TensorBatchDataset,
    TRTModule,
    torch2trt,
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
        ({"int8_mode": True}, "int8_mode"),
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
        TRTModule().load_state_dict({**old, "tensorkiln_version": 2})
    with pytest.raises(tk.InputError, match="no engine"):
        TRTModule()(torch.randn(2))


def test_versions_compare_as_numbers():
    assert "7.0" < trt_version() < "100"
    assert not trt_version() != f"{trt_version()}.0"  # noqa: SIM202
