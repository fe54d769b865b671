"""`evaluate`, with each figure computed again from the two sides' own outputs."""

import json
import subprocess
import sys
import weakref

import fashion_mnist
import numpy as np
import pytest
import torch
from backends import Net
from PIL import Image, ImageOps
from scipy import stats
from test_cli import PROGRAMS, command
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset
from torchvision import datasets, transforms

import tensorkiln as tk

COUNT = 203


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def task():
    """A model, the engine of a slightly different one for batches of 16 alone, and a data set."""
    torch.manual_seed(1)
    model, other = nn.Linear(12, 8).eval().requires_grad_(False), nn.Linear(12, 8).eval()
    other.load_state_dict({k: v + 0.1 * torch.randn_like(v) for k, v in model.state_dict().items()})
    x = torch.randn(COUNT, 12)
    labels = (model(x) + 0.3 * torch.randn(COUNT, 8)).argmax(1)
    return model, tk.compile(other, x[:16], check=False), x, labels, other(x).detach(), model(x)


def hits(scores, labels, k):
    return (scores.topk(k).indices == labels[:, None]).any(1).double()


def test_the_figures(task):
    model, engine, x, labels, ours, theirs = task
    report = tk.evaluate(engine, model, DataLoader(TensorDataset(x, labels), 50), worst=COUNT)
    assert (report.samples, report.reference, report.self_check) == (COUNT, "PyTorch", False)
    for k in (1, 5):
        metric = report.metrics[f"top{k}"]
        assert metric.engine == pytest.approx(hits(ours, labels, k).mean())
        assert metric.reference == pytest.approx(hits(theirs, labels, k).mean())
    plain = stats.ttest_rel(hits(ours, labels, 1), hits(theirs, labels, 1)).confidence_interval()
    assert report.metrics["top1"].interval == pytest.approx(tuple(plain), abs=2e-3)

    differ = (ours.argmax(1) != theirs.argmax(1)).nonzero().flatten().tolist()
    assert report.agreement == pytest.approx(1 - len(differ) / COUNT)
    assert sorted(sample.index for sample in report.worst[: len(differ)]) == differ
    worst = report.worst[0]
    assert (worst.label, worst.engine_class) == (labels[worst.index], ours[worst.index].argmax())
    assert worst.error >= report.worst[1].error


def test_thresholds(task):
    model, engine, x, labels, ours, theirs = task
    drop = float(hits(theirs, labels, 1).mean() - hits(ours, labels, 1).mean())
    assert drop > 0.01

    def failures(**options):
        return " ".join(tk.evaluate(engine, model, [(x, labels)], **options).failures)

    assert "top1 is worse by" in failures()
    assert "top5 is worse by" in failures(metric="top5")
    assert failures(max_drop=drop) == ""
    assert "the agreement is" in failures(max_drop=1, min_agreement=0.99)
    assert "the agreement is" in tk.evaluate(engine, model, [x]).failures[0]


class Stream(IterableDataset):
    def __init__(self, *columns):
        self.columns = columns

    def __iter__(self):
        return zip(*self.columns, strict=True)


def test_every_kind_of_data_set_and_reference_gives_the_same(task):
    model, engine, x, labels, _, theirs = task
    np.savez_compressed("data.npz", images=x.double(), labels=labels.float()[:, None])
    np.savez("fortran.npz", np.asfortranarray(x), np.eye(8)[labels])
    np.save("outputs.npy", theirs)
    tk.export_onnx(model, "model.onnx", x[:16])
    torch.export.save(torch.export.export(model, (x[:16],)), "model.pt2")
    whole = [(x, labels)]
    samples = (tk.Sample(kwargs={"input": a}, label=int(b)) for a, b in zip(x, labels, strict=True))
    expected = tk.evaluate(engine, model, whole)
    for name, arguments, options in [
        ("PyTorch", (model, TensorDataset(x, labels)), {}),
        ("PyTorch", (model, samples), {"batch_size": 7}),
        ("PyTorch", (model, DataLoader(Stream(x, labels), None)), {}),
        ("PyTorch", (model, [(x[:0], labels[:0]), *whole]), {}),
        ("PyTorch", (model, "data.npz"), {}),
        ("PyTorch", ("model.pt2", np.load("fortran.npz")), {}),
        ("ONNX Runtime", ("model.onnx", [(x.numpy(), labels.tolist())]), {}),
        ("the given reference", (None, whole), {"reference": model}),
        ("the recording", (None, "data.npz"), {"reference": theirs}),
        ("the recording outputs.npy", (None, "data.npz"), {"reference": "outputs.npy"}),
        ("TensorKiln's own reference", ("model.onnx", whole), {"reference": "self"}),
    ]:
        report = tk.evaluate(engine, *arguments, **options)
        assert (report.reference, report.self_check) == (name, "own" in name)
        assert ("self-check" in str(report).lower()) == report.self_check
        assert (report.metrics, report.agreement) == (expected.metrics, expected.agreement)


class SquaredError:
    higher_is_better = False

    def __init__(self):
        self.sum = self.count = 0

    def update(self, outputs, targets):
        self.sum += (outputs["y"] - targets).square().sum()
        self.count += len(targets)

    def compute(self):
        return self.sum / self.count


def test_the_users_metric_with_nested_arguments(capfd):
    def model(pair, *, gain):
        return {"y": (pair["a"] + pair["b"]) * gain}

    def off(pair, *, gain):
        return {"y": model(pair, gain=gain)["y"] + 0.5}

    a, b, targets = torch.randn(3, 1000, 1)
    engine = tk.compile(off, {"a": a[:64], "b": b[:64]}, kwargs={"gain": 2}, check=False)
    samples = [
        tk.Sample({"b": b[i], "a": a[i]}, targets[i], {"gain": 2}, f"row {i}") for i in range(1000)
    ]
    metric = SquaredError()
    report = tk.evaluate(engine, model, samples, metric, progress=True)
    assert "1000 of 1000 samples" in capfd.readouterr().err
    losses = [((a + b) * 2 + shift - targets).square().flatten() for shift in (0.5, 0)]
    found = report.metrics["SquaredError"]
    assert (found.engine, found.reference) == pytest.approx([float(each.mean()) for each in losses])
    low, high = stats.ttest_rel(*losses).confidence_interval()
    assert sum(found.interval) == pytest.approx(low + high, 1e-4)
    assert 0.5 < (found.interval[1] - found.interval[0]) / (high - low) < 2
    assert (report.ok, report.agreement, metric.count) == (False, None, 0)
    assert report.worst[0].name == f"row {report.worst[0].index}"


def test_a_stream_may_refill_one_array(task):
    model, engine, x, labels, *_ = task

    def samples():
        row, label = torch.empty(12), torch.tensor(0)
        for i in range(COUNT):
            yield row.copy_(x[i]), label.copy_(labels[i])

    report, expected = (tk.evaluate(engine, model, each) for each in (samples(), [(x, labels)]))
    assert (report.metrics, report.agreement) == (expected.metrics, expected.agreement)


def test_several_inputs_may_share_an_array_and_have_no_label():
    def model(a, b):
        return a - 2 * b

    a, b = torch.randn(2, 6, 5)
    engine = tk.compile(model, (a[:4], b[:4]), check=False)
    samples = list(zip(a, b, strict=True))
    samples[0] = (samples[0][0],) * 2
    recorded = torch.stack([model(*sample) for sample in samples])
    assert tk.evaluate(engine, None, samples, reference=recorded).largest_error < 1e-6
    report = tk.evaluate(engine, model, DataLoader(TensorDataset(a, b), 4))
    assert (report.samples, report.metrics, report.agreement) == (6, {}, 1)


def test_batches_are_let_go(task):
    model, engine, x, labels, *_ = task
    alive = weakref.WeakSet()

    def batches():
        for _ in range(30):
            alive.add(batch := x.clone())
            assert len(alive) <= 3
            yield batch, labels

    assert tk.evaluate(engine, model, batches()).samples == 30 * COUNT


def test_the_commands_memory_does_not_grow_with_an_npz_file():
    tk.compile(lambda x: x[:, :4] * 2, torch.zeros(32, 4096), check=False).save("net.kiln")
    # A child's peak starts from its parent's size, so the parent must be small.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
    )
    peaks = []
    for count in (64, 4096):  # 1 MB and 64 MB.
        np.savez("data.npz", np.ones((count, 4096), np.float32), np.zeros(count, int))
        arguments = [PROGRAMS / "tensorkiln", "evaluate", "net.kiln", "data.npz"]
        run = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
        peaks.append(int(run.stderr))
    assert peaks[1] < peaks[0] + 8 * 1024


def test_an_image_folder_is_read_as_torchvision_reads_it(tmp_path):
    rows, columns = np.mgrid[:45, :70]
    pixels = np.stack([rows * 5, columns * 3, 128 + 100 * np.sin(rows / 5 + columns / 7)], -1)
    picture = Image.fromarray(pixels.astype(np.uint8))
    for name in ("cat/more", "dog", "dög/.hidden"):
        (tmp_path / "set" / name).mkdir(parents=True)
    picture.save("set/cat/a.png")
    picture.convert("P").save("set/cat/more/palette.PNG")
    picture.convert("L").rotate(90, expand=True).save("set/dög/grey.bmp")
    picture.convert("CMYK").save("set/dög/print.jpg", quality=98)
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        picture.save(f"set/dog/{orientation}.jpg", exif=exif, quality=98, subsampling=0)
    (tmp_path / "set/dog/notes.txt").write_text("no image")

    mean, std = (0.4, 0.5, 0.6), (0.5, 1, 2)
    steps = [transforms.Resize(20), transforms.CenterCrop(16), transforms.ToTensor()]
    theirs = datasets.ImageFolder(
        "set",
        transforms.Compose([*steps, transforms.Normalize(mean, std)]),
        loader=lambda path: ImageOps.exif_transpose(Image.open(path)).convert("RGB"),
    )
    expected = torch.stack([image for image, _ in theirs]).flatten(1)
    engine = tk.compile(lambda x: x.flatten(1), torch.zeros(5, 3, 16, 16), check=False)
    folder = tk.ImageFolder("set", resize=20, mean=mean, std=std)
    report = tk.evaluate(engine, None, folder, reference=expected, worst=20)
    assert report.largest_error < 4 / 255  # Decoders and filters round differently.
    found = sorted((sample.index, f"set/{sample.name}", sample.label) for sample in report.worst)
    assert [each[1:] for each in found] == theirs.samples

    engine.save("net.kiln")
    np.save("expected.npy", expected)
    options = ["--resize", 20, "--mean", "0.4,0.5,0.6", "--std", "0.5,1,2", "--max-drop", 1]
    native = command(
        "evaluate", "net.kiln", "set", "--reference", "expected.npy", *options, "--json"
    )
    assert json.loads(native.stdout)["largest_error"] == report.largest_error

    (tmp_path / "set/dog/cut.png").write_bytes(b"\x89PNG")
    with pytest.raises(tk.FormatError, match=r"cannot read the image set/dog/cut\.png"):
        tk.evaluate(engine, None, "set")


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("pbm", b"P1\n# A comment\n3 2\n010\n1 1 0"),
        ("pgm", b"P2 3 2 15\r\n0 3 7\r\n9 12 15\r\n"),
        ("pnm", b"P3 3 2 1000\n" + b"1000 40 333 " * 3 + b"0 777 5 " * 3),
        ("pbm", b"P4\n3 2\n\x40\xc0"),
        ("pgm", b"P5\n3 2\n15\n\x0a\x00\x09\x0d\x01\x0f"),
        ("ppm", b"P6\n3 2\n65535\n" + bytes(range(3, 255, 7))),
    ],
)
def test_every_form_of_pnm_is_read_as_pillow_reads_it(suffix, content, tmp_path):
    (path := tmp_path / f"a.{suffix}").write_bytes(content)
    expected = transforms.ToTensor()(Image.open(path).convert("RGB"))[None]
    engine = tk.compile(lambda x: x * 1, torch.zeros(1, 3, 2, 3), check=False)
    assert tk.evaluate(engine, None, tmp_path, reference=expected).largest_error < 1e-6
    path.write_bytes(content[:-5])
    with pytest.raises(tk.FormatError, match="cut short"):
        tk.evaluate(engine, None, tmp_path)


@pytest.mark.parametrize("shape", [(6, 1, 40), (6, 1, 5, 8)])
def test_one_channel_has_no_classes_and_is_judged_by_its_error(shape):
    x = torch.randn(shape)
    report = tk.evaluate(tk.compile(lambda x: x * 2, x), lambda x: x * 3, [x])
    assert report.agreement is None
    assert report.failures == ["the mean error is 0.33, and may be 0.01"]


def test_what_is_not_finite_fails_in_any_output():
    x = torch.randn(6, 4)
    engine = tk.compile(lambda x: (x, x.log()), x, output_names=["scores", "boxes"])
    report = tk.evaluate(engine, lambda x: (x, x), [x])
    assert report.failures == ["'boxes' has NaN or infinity where the reference has none"]
    assert "Only 'scores' is judged" in report.text
    labelled = [(x, torch.zeros(6, dtype=torch.int64))]
    assert not tk.evaluate(engine, lambda x: (x * torch.nan, x.log()), labelled).ok
    with pytest.raises(tk.InputError, match="top5 cannot tell engines apart with only 4 classes"):
        tk.evaluate(engine, lambda x: (x, x), labelled, "top5")


def test_labels_may_lie_beside_named_inputs(task):
    model, engine, x, labels, _, theirs = task
    np.savez("data.npz", input=x, y_test=labels)
    for dataset in ("data.npz", [{"input": x, "labels": labels}]):
        found = tk.evaluate(engine, model, dataset).metrics["top1"].reference
        assert found == pytest.approx(hits(theirs, labels, 1).mean())


def test_the_command(task):
    model, engine, x, labels, _, theirs = task
    engine.save("net.kiln")
    np.savez("data.npz", input=x, labels=labels, unused=np.zeros(3))
    np.savez("outputs.npz", theirs)
    arguments = ["evaluate", "net.kiln", "data.npz", "--reference", "outputs.npz"]
    failed = command(*arguments, "--json", "--progress", status=1)
    assert f"{COUNT} of {COUNT} samples" in failed.stderr
    expected = json.loads(tk.evaluate(engine, model, [(x, labels)]).json)
    assert json.loads(failed.stdout)["metrics"] == expected["metrics"]
    assert command(*arguments, "--max-drop", 0.5).stdout.endswith("\nOK\n")
    assert command(*arguments[:3]).stdout.endswith("\nSelf-check OK\n")
    command(*arguments, "--metric", "top2", status=2)


def test_bad_arguments_are_named(task):
    model, engine, x, labels, _, theirs = task
    np.savez("short.npz", input=x, labels=labels[1:])
    np.savez("many.npz", a=x, b=x, c=x)
    np.save("long.npy", theirs.repeat(2, 1))
    whole = [(x, labels)]
    for dataset, options, message in [
        ([], {}, "the data set is empty"),
        (3, {}, "dataset must be an iterable or a path"),
        (["x"], {}, r"must be \(inputs, label\) or a Sample"),
        ([(x, labels + 1)], {}, "is 8, which is none of the output's 8 classes"),
        ([(x, torch.zeros(COUNT, 8))], {}, "the label of sample 0 marks no single class"),
        ([(x, labels[1:])], {}, "has labels of the shape"),
        ([(x, ["cat"] * COUNT)], {}, "need numbers as labels"),
        ([(x.double(), labels)], {}, "expected type float32"),
        ("short.npz", {}, "differ in their number of samples"),
        ("many.npz", {}, "must have an array for each of the inputs"),
        (whole, {"reference": theirs[1:]}, "outputs for 202 samples"),
        (whole, {"reference": "long.npy"}, "outputs for 406 samples, and the data set has 203"),
        (whole, {"metric": "top2"}, "metric must be one of"),
        (whole, {"metric": len}, "an object with update and compute"),
        (whole, {"output": "y"}, "no output 'y'"),
        (whole, {"max_drop": -1}, "max_drop must be 0 or more"),
    ]:
        with pytest.raises(tk.InputError, match=message):
            tk.evaluate(engine, model, dataset, **options)
    training = Net(lambda net, x: net.norm(x), norm=nn.BatchNorm1d(12)).train()
    with pytest.raises(tk.InputError, match="'norm' is in training mode"):
        tk.evaluate(engine, training, whole)


@pytest.fixture(scope="module")
def fashion_network():
    return fashion_mnist.trained()


@pytest.mark.thorough
def test_all_of_fashion_mnist(fashion_network, backend):
    images, labels = fashion_mnist.load("test")
    engine = backend.compile(fashion_network, images[:256])
    report = tk.evaluate(engine, fashion_network, DataLoader(TensorDataset(images, labels), 256))
    top1 = report.metrics["top1"]
    assert (report.ok, report.samples) == (True, 10_000)
    assert top1.reference == pytest.approx(hits(fashion_network(images), labels, 1).mean())
    assert top1.reference > 0.85
    assert report.agreement > 0.998
    assert top1.interval[0] <= 0 <= top1.interval[1]
