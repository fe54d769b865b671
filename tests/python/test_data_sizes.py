"""Results whose size depends on data, and numbers that are taken from tensors."""

import numpy as np
import pytest
import torch
import torchvision
from backends import Net, assert_close, assert_kernels_compile, run_pytorch
from torchvision.ops import batched_nms

import tensorkiln as tk


def eighths(*shape):
    """Half precision holds them exactly, so that every backend chooses the same elements."""
    return torch.randint(-24, 25, shape) / 8


def assign(x):
    y = x.clone()
    y[x > 0] = x[x > 0] * 2
    return y


def assign_rows(x):
    y = x.clone()
    y[:, x[0] > 0] = x[:, x[0] > 0].flip(0)
    return y


def experts(x):
    """Each of three groups of rows gets its own factor."""
    groups, order = (x[:, 0].sign().long() + 1).sort(stable=True)
    counts = (groups[:, None] == torch.arange(3)).sum(0).tolist()
    parts = x[order].split(counts)
    return torch.cat([part * (i + 1) for i, part in enumerate(parts)]) * x[order, :1]


CASES = {
    "parts_of_a_known_sum": experts,
    "nonzero": lambda x: (x.relu().nonzero(), *torch.where(x > 1), x.sum().relu().nonzero()),
    "mask": lambda x: (x[x > 0], x[x[:, 0] > 0], x[:, x[0] > 0], x.masked_select(x[0] < 0)),
    "mask_and_index": lambda x: x.reshape(2, 3, 5)[torch.tensor([[1], [0]]), :, x[0] > 0],
    "then_more": lambda x: (x[x > 0].sum(), x[x[:, 0] > 0].softmax(1) @ x.T, x[x > 0][:3] + 1),
    "differences": lambda x: (lambda y: y[1:] - y[:-1])(x[x > 0]),
    "truth": lambda x: (lambda y: ((y > 2).any(), (y > 0).all(0), y.softmax(0)))(x[x[:, 0] > 0]),
    "broadcast_mask": lambda x: x[0].masked_select(x > 0),
    "weighted_bins": lambda x: [x[0].relu().long().bincount(w) for w in (x[1], x[2].long())],
    "twice": lambda x: (lambda y: y[y < 2].cumsum(0))(x[x > 0]),
    "joined": lambda x: torch.cat([x[x > 1], x[x < -1], x[0]]).sort().values,
    "assign": assign,
    "assign_rows": assign_rows,
    "unique": lambda x: torch.unique(x.round(), return_inverse=True, return_counts=True),
    "unique_rows": lambda x: torch.unique((x[:, :2] > 0).int(), dim=0, return_inverse=True),
    "unique_runs": lambda x: torch.unique_consecutive(x.sign(), return_counts=True),
    "repeat": lambda x: x.repeat_interleave(x[:, 0].relu().long(), dim=0),
    "bincount": lambda x: torch.bincount(x.relu().long().flatten(), minlength=2),
    "item_as_size": lambda x: (torch.arange(n := (x > 0).sum().item()), x.flatten()[:n]),
    "item_from_end": lambda x: x[x[0, 0].long().item() :],
    "item_as_start": lambda x: x.narrow(0, (x[0] > 0).sum().item() // 2 * 2 - 6, 2) + 1,
    "item_as_number": lambda x: x * x.max().item() + (x.argmin().item() // 2 + 1) / 4,
    "item_as_index": lambda x: x[x[0, 0].long().item()],
    "size_as_number": lambda x: x + x[x > 0].shape[0],
}


@pytest.mark.parametrize("name", CASES)
def test_sizes_follow_the_data(name, backend):
    model = CASES[name]
    engine = backend.compile(model, (eighths(6, 5),), fallback=False)
    for x in (eighths(6, 5), eighths(6, 5), -torch.ones(6, 5), torch.ones(6, 5) * 2):
        backend.compare(engine, model, (x,))


def test_with_a_range_of_shapes(backend):
    def model(x):
        return x[x.sum(1) > 0] * 2, x.nonzero()

    engine = backend.compile(model, (eighths(4, 3),), shapes={0: "1..3000,3"}, fallback=False)
    assert [port.shape for port in engine.outputs] == [((0, 3000), 3), ((0, 9000), 2)]
    for rows in (1, 7, 3000):
        backend.compare(engine, model, (eighths(rows, 3),))


def test_a_head_on_the_chosen_images(fp32_backend):
    head = torch.nn.Sequential(torch.nn.Conv2d(2, 4, 3), torch.nn.BatchNorm2d(4))
    head(torch.randn(3, 2, 5, 5))  # So that it has statistics.
    model = Net(lambda net, x: net.head(x[x[:, 0, 0, 0] > 0]), head=head.eval())
    engine = fp32_backend.compile(model, (eighths(6, 2, 5, 5),), fallback=False)
    for x in (eighths(6, 2, 5, 5), -torch.ones(6, 2, 5, 5)):
        fp32_backend.compare(engine, model, (x,))


def test_a_number_needs_no_wait():
    plan = tk.inspect(CASES["item_as_number"], (eighths(6, 5),))
    assert "measure" not in str(plan)
    assert "measure" in str(tk.inspect(CASES["item_as_size"], (eighths(6, 5),)))


def detections(count):
    corners = torch.rand(count, 2) * 600
    boxes = torch.cat([corners, corners + 20 + torch.rand(count, 2) * 200], 1)
    return boxes, torch.randperm(count) / 2048, torch.randint(-2, 80, (count,))


def detect(boxes, scores, classes):
    sure = scores > 0.002
    boxes, scores, classes = boxes[sure], scores[sure], classes[sure]
    return (
        torchvision.ops.nms(boxes, scores, 0.3),
        batched_nms(boxes, scores, classes, 0.2)[:100],
        torchvision.ops.nms(boxes + classes[:, None] * 7680, scores, 0.1),
    )


def test_non_maximum_suppression(backend):
    shapes = {"boxes": "1..2000,4"}
    engine = backend.compile(detect, detections(50), shapes=shapes, fallback=False)
    for count in (3, 33, 700, 2000):
        backend.compare(engine, detect, detections(count))
    assert batched_nms.__code__.co_name == "batched_nms"


def test_their_kernels_compile():
    engine = tk.compile(detect, detections(50), target="cuda", precision="fp16", tune="none")
    assert_kernels_compile(engine, 75)


def test_sizes_that_must_agree_are_checked(device):
    def model(x, y):
        return x[x > 0] + y[y > 0]

    x, y = torch.tensor([1.0, -1, 2, 3]), torch.tensor([-1.0, 5, 6, 7])
    engine = tk.compile(model, (x, y), target=device, fallback=False)
    with pytest.raises(tk.InputError, match=r"(?s)depends on data.*test_data_sizes.py:\d+"):
        engine(x.numpy(), (y - 5).numpy())
    np.testing.assert_array_equal(engine(y.numpy(), x.numpy()), model(y, x))


def positives(x):
    return (x > 0).sum().item()


def write_at_count(x):
    y = x.clone()
    y[positives(x) * 2 - 7] = 7
    return y


# Each takes only an input with no negative element.
PRESUMING = {
    "mask": lambda x: x[x > 0] + x,
    "slices": lambda x: x[x > 0][1:] + x[x != 0][:-1],
    "item": lambda x: torch.arange(positives(x)) + x,
    "two_items": lambda x: torch.arange(positives(x)) + torch.arange(positives(x.abs())),
}


@pytest.mark.parametrize("name", PRESUMING)
def test_a_size_that_export_presumes_is_checked(name, device):
    """Export rules out that it is 1 and broadcasts."""
    model = PRESUMING[name]
    engine = tk.compile(model, (torch.ones(4),), target=device, fallback=False)
    x = torch.rand(4) + 1
    assert_close(engine(x.to(device)), model(x))
    with pytest.raises(tk.InputError, match="depends on data"):
        engine(np.array([-1, 2, -3, -4], np.float32))


def test_a_write_at_a_place_from_data_stays_in_its_tensor():
    engine = tk.compile(write_at_count, (torch.ones(6),), fallback=False)
    x = torch.tensor([1.0, 2, 3, 4, -5, -6])
    assert_close(engine(x), write_at_count(x))
    with pytest.raises(tk.InputError):
        engine(-x.abs())


def test_what_the_model_asserts_is_checked():
    def model(x):
        chosen = x[x > 0]
        torch._check(chosen.shape[0] % 2 == 0)
        return chosen.reshape(-1, 2).sum(1)

    engine = tk.compile(model, (torch.ones(8),), fallback=False)
    x = torch.arange(8.0)
    assert_close(engine(x - 1), model(x - 1))
    with pytest.raises(tk.InputError, match="depends on data"):
        engine(x)


def test_into_the_callers_buffer_after_loading(device, tmp_path):
    model = Net(lambda net, x: (net.layer(x[x[:, 0] > 0]), x + 1), layer=torch.nn.Linear(5, 3))
    tk.compile(model, (eighths(6, 5),), target=device).save(tmp_path / "chosen.kiln")
    engine = tk.load(tmp_path / "chosen.kiln")
    x, room = eighths(6, 5), torch.zeros(6, 3, device=device)
    chosen, _ = engine.run({"inputs.0": x.to(device)}, out={"output.0": room}).values()
    assert_close(chosen, run_pytorch(model, x)[0])
    assert chosen.data_ptr() == room.data_ptr()
    with pytest.raises(tk.InputError, match="room for the result's shape"):
        engine.run({"inputs.0": x.to(device).abs() + 1}, out={"output.0": room[:2]})
    with pytest.raises(tk.InputError, match="must be dense"):
        engine.run({"inputs.0": x.to(device).abs() + 1}, out={"output.0": room.view(3, 6).T})


def test_the_only_chosen_element_as_a_number():
    def model(x):
        return x * x[x > 0].item()

    engine = tk.compile(model, (torch.tensor([1.0, -1, -2]),), fallback=False)
    assert_close(engine(torch.tensor([-1.0, -2, 3])), torch.tensor([-3.0, -6, 9]))
    with pytest.raises(tk.InputError, match="depends on data"):
        engine(torch.ones(3))


def test_the_number_of_axes_cannot_depend_on_data():
    engine = tk.compile(lambda x: x.nonzero().squeeze(), (torch.ones(3),))
    assert engine(torch.tensor([1.0, 0, 1])).tolist() == [0, 2]
    with pytest.raises(tk.InputError, match=r"(?s)number of axes.*squeeze"):
        engine(torch.tensor([0.0, 0, 1]))


def test_a_size_that_the_model_fixes_is_checked():
    def model(x):
        chosen = x[x > 0]
        torch._check(chosen.shape[0] == 2)
        return chosen * 2

    engine = tk.compile(model, (torch.tensor([1.0, -1, 2]),), fallback=False)
    assert_close(engine(torch.tensor([0.0, 3, 4])), torch.tensor([6.0, 8]))
    with pytest.raises(tk.InputError, match="depends on data"):
        engine(torch.ones(3))
