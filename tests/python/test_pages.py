"""The HTML pages, as a reader sees them in headless Chromium."""

import importlib.util
import json
import pickle
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from backends import Net
from browser import chromium, opened, texts
from custom_operators import custom
from onnx import TensorProto, helper
from onnx_models import parse
from test_cli import command, tensorkiln
from test_verify import with_wrong_converter
from torch import nn

import tensorkiln as tk

UNITS = {"\N{MICRO SIGN}s": 1, "ms": 1e3, "s": 1e6, "B": 1, "kB": 1e3, "MB": 1e6}
MARKUP = "</script><!--<script>alert(1)</script><img src=x onerror=alert(2)>'\"&amp;{{data}}\\"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def amount(text):
    """What "1.25 ms" or "3 kB" may have been before it was rounded."""
    number, unit = text.split()
    return pytest.approx(float(number) * UNITS[unit], rel=0.006, abs=0.006)


def tile(page, label):
    return texts(page, f".tile:has(.label:text-is('{label}')) .value")[0]


def source_line(number):
    return f"#source .line:has(.line-number:text-is('{number}'))"


def assert_no_stray_values(page):
    assert not re.search(r"undefined|NaN|\bnull\b|\[object", page.text_content("main"))
    assert not re.search(r"undefined|NaN|Infinity", page.inner_html("main"))


class Block(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.first, self.second = nn.Linear(8, 16), nn.Linear(16, 8)
        self.activation = activation

    def forward(self, x):
        y = self.first(x)
        y = self.activation(y)
        y = self.second(y)
        return y.relu()


def test_each_line_has_its_time_and_the_wrong_one_its_error(browser):
    activation = with_wrong_converter(1.2)
    model, x = nn.Sequential(*(Block(activation) for _ in range(3))).eval(), torch.randn(4, 8)
    engine = tk.compile(model, x, target="cpu", check=False)
    profile, found = tk.profile(engine, x, calls=3), tk.verify(engine, model, x)
    engine.plan.save_html("net.html", profile, found, title="Deep")
    first, wrong, second = (Block.forward.__code__.co_firstlineno + i for i in (1, 2, 3))
    assert str(Path(__file__).parent) not in Path("net.html").read_text()

    with opened(browser, "net.html") as page:
        assert texts(page, "h1") == ["Deep"]
        assert "def forward(self, x):" in "".join(texts(page, "#source code"))
        for line in (first, second):
            on_line = [each for each in profile.kernels if each.calls[0].line == line]
            (time,) = texts(page, source_line(line) + " .amount")
            assert sum(kernel.microseconds for kernel in on_line) == amount(time)
        assert page.locator(source_line(second) + " .error.good").count() == 1
        assert profile.microseconds == amount(tile(page, "In kernels"))

        assert texts(page, ".faulty .line-number") == [str(wrong)]
        (error,) = texts(page, ".faulty .error")
        assert float(error) in [
            pytest.approx(each.made, rel=0.05) for each in found.operators if each.at_fault
        ]
        assert f"test_pages.py:{wrong}" in texts(page, ".verdict.bad")[0]

        slowest = sorted(profile.kernels, key=lambda kernel: -kernel.microseconds)[:10]
        assert texts(page, "#slowest .kernel-name > :nth-child(2)") == [
            f"#{kernel.index} {kernel.work}" for kernel in slowest
        ]
        assert slowest[0].bound in texts(page, "#slowest tbody tr")[0]
        assert page.locator("#overview .block").count() == len(engine.plan.steps)
        assert texts(page, "#graph .capsule.matmul")[-1] == "Linear" + "relu"
        assert engine.plan.activation_bytes == amount(tile(page, "Activations"))
        assert page.locator("#memory .buffer").count() > 0

        # A kernel leads to its lines, and a line to its kernels.
        page.locator("#graph .step:has(.capsule.matmul)").first.click()
        assert str(first) in texts(page, "#source .selected .line-number")
        assert "0.first" in page.inner_text("aside")
        page.locator(source_line(second)).press("Enter")
        assert page.locator("#overview .block.selected").count() == 3
        page.keyboard.press("Escape")
        assert page.locator("aside").is_hidden()
        assert_no_stray_values(page)


def test_a_fallback_has_its_partition_its_line_and_its_reason(browser):
    key, operator = custom(lambda x: x.flip(-1))

    def body(net, x):
        return net.last(operator(net.first(x).relu())).exp()

    model = Net(body, first=nn.Linear(4, 4), last=nn.Linear(4, 2))
    tk.inspect(model, torch.ones(3, 4), target="cuda").save_html("net.html")
    with opened(browser, "net.html", width=390, color_scheme="dark") as page:
        assert texts(page, "#graph .boundary") == ["On CUDA", "On PyTorch", "On CUDA"]
        (entry,) = texts(page, "#fallbacks .entry")
        assert key.split("::")[1] in entry
        assert "no converter" in entry
        assert f"test_pages.py:{body.__code__.co_firstlineno + 1}" in entry
        assert page.locator("#slowest").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert_no_stray_values(page)


def test_branches_and_an_engine_with_no_kernel_are_drawn(browser):
    def choose(x):
        return torch.cond(x.sum() > 0, lambda y: y @ y, lambda y: y.exp(), (x,))

    x = torch.ones(3, 3)
    for model, inputs in ((choose, x), (torch.neg, torch.ones(0))):
        engine = tk.compile(model, inputs, target="cpu", check=False)
        engine.plan.save_html("net.html", tk.profile(engine, inputs, calls=1))
        with opened(browser, "net.html") as page:
            assert tile(page, "Kernels") == str(len(engine.plan.steps))
            assert page.locator("#graph .capsule.host").count() == (model is choose)
            assert_no_stray_values(page)


def save_classifier(path, name=""):
    weight = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
    graph = "g (float[4, 6] x) => (float[4, 3] y) { h = MatMul(x, w) y = Softmax(h) }"
    model = parse(graph, w=weight)
    model.graph.node[0].name = "scores" + name
    model.graph.input[0].name = model.graph.node[0].input[0] = "x" + name
    onnx.save(model, path)
    x = np.random.default_rng(1).normal(size=(8, 6)).astype(np.float32)
    labels = (x @ weight).argmax(1)
    labels[:2] = (labels[:2] + 1) % 3
    np.savez("data.npz", x=x, labels=labels)


def test_every_command_writes_its_page_and_prints_what_it_did_before(browser):
    save_classifier("net.onnx")
    tensorkiln("build", "net.onnx", "-o", "net.kiln", "--target", "cpu")
    for arguments, own in (
        (("inspect", "net.kiln"), "Products"),
        (("bench", "net.kiln", "--runs", 3), "Latency"),
        (("verify", "net.kiln", "--model", "net.onnx"), "Output error"),
        (("evaluate", "net.kiln", "data.npz"), "top1"),
    ):
        printed = tensorkiln(*arguments, "--json", "--html", "page.html")
        report = json.loads(printed.stdout)
        assert printed.stderr == ""
        with opened(browser, "page.html") as page:
            assert texts(page, "h1") == ["net.kiln"]
            assert "MatMul scores" in texts(page, "#source code")
            assert page.locator("#slowest").count() == (own != "Products")
            shown = tile(page, own)
            assert_no_stray_values(page)
        if own == "Products":
            assert shown == f"{2 * 4 * 6 * 3} op"
        elif own == "Latency":
            assert 1000 * report["latency_ms"]["p50"] == amount(shown)
        elif own == "top1":
            assert shown == "75.00%"
        else:
            assert float(shown) == pytest.approx(report["outputs"][0]["error"], rel=0.05)


def test_a_mismatch_still_gets_its_page(browser):
    save_classifier("net.onnx")
    np.savez("wrong.npz", x=np.ones((4, 6), np.float32), y=np.full((4, 3), np.nan, np.float32))
    command("verify", "net.onnx", "--reference", "wrong.npz", "--html", "page.html", status=1)
    with opened(browser, "page.html") as page:
        assert "disagrees with the recording wrong.npz" in texts(page, ".verdict.bad")[0]
        assert tile(page, "Output error") == "\N{INFINITY}"


def test_the_names_in_a_model_stay_text(browser):
    save_classifier("<b>net.onnx", MARKUP + "\N{RIGHT-TO-LEFT OVERRIDE}\x1b")
    spelled = MARKUP + "\\u202e\\u001b"
    tensorkiln("verify", "<b>net.onnx", "--target", "cpu", "--html", "page.html")
    with opened(browser, "page.html") as page:
        assert page.title().startswith("<b>net.onnx")
        assert "MatMul scores" + spelled in texts(page, "#source code")
        assert texts(page, ".port b")[0] == "x" + spelled
        block = page.locator("#overview .block").first
        block.hover()
        assert "scores" + spelled in texts(page, ".tip")[0]
        block.click()
        assert "scores" + spelled in texts(page, "aside")[0]
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def import_file(path):
    spec = importlib.util.spec_from_file_location("users_model", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r"), ("latin-1", "\r\n")]
)
def test_a_source_is_quoted_as_it_is_and_only_when_it_is_given(browser, encoding, newline):
    lines = ["def run(x):", f"\t# café {MARKUP}", "\treturn x.exp()  # é"]
    heading = ["# coding: latin-1"] * (encoding == "latin-1")
    file = Path("model.py").resolve()
    file.write_text("\n".join([*heading, *lines, "KEY = 'private'\n"]), encoding, newline=newline)
    tk.compile(import_file(file).run, torch.ones(2), target="cpu").save("net.kiln")

    def quoted(*options):
        tensorkiln("inspect", "net.kiln", "--html", "page.html", *options)
        assert "private" not in Path("page.html").read_text()
        with opened(browser, "page.html") as page:
            return texts(page, "#source code"), "is not as it was" in texts(page, "#source")[0]

    assert quoted("--source", file) == (lines, False)
    if encoding == "utf-8":
        assert quoted() == ([lines[-1].strip()], False)
        file.write_text("def run(x):\n    pass\n    return x\n")
        assert quoted("--source", file) == ([lines[-1].strip()], True)


def test_two_thousand_nodes_can_be_searched_and_zoomed(browser):
    count = 2000
    nodes = [
        helper.make_node("MatMul", [f"v{i}", "w"], [f"v{i + 1}"], f"/stage{i // 100}/node{i}")
        for i in range(count)
    ]
    x, y = (helper.make_tensor_value_info(f"v{i}", TensorProto.FLOAT, [2, 8]) for i in (0, count))
    weights = [onnx.numpy_helper.from_array(np.eye(8, dtype=np.float32), "w")]
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", [x], [y], weights)), "net.onnx")
    engine = tk.compile("net.onnx", target="cpu", check=False)
    engine.plan.save_html("net.html", tk.profile(engine, np.ones((2, 8), np.float32), calls=1))
    assert Path("net.html").stat().st_size < 2e6

    with opened(browser, "net.html") as page:
        assert tile(page, "Kernels") == "2,000"
        page.click("#overview button:text-is('Even')")
        page.click("#overview .band:has(:text-is('stage17'))")
        assert page.locator("#overview .block").count() == 100
        assert texts(page, "#overview .ruler span")[0] == "1,700"
        page.click("#overview button:text-is('Show all')")
        area = page.locator("#overview .tracks").bounding_box()
        page.mouse.move(area["x"] + area["width"] / 2, area["y"] + 5)
        page.mouse.down()
        page.mouse.move(area["x"] + area["width"] * 0.6, area["y"] + 5)
        page.mouse.up()
        assert page.locator("#overview .block").count() == pytest.approx(200, abs=3)
        page.fill("#source input", "node1999")
        assert texts(page, "#source code") == ["MatMul /stage19/node1999"]
        page.click("#source .line.item")
        page.click("aside li.item")
        page.click("aside button:text-is('Show in the graph')")
        box = page.locator("#graph .step.selected").bounding_box()
        assert 0 < box["y"] < 900
        assert texts(page, "#graph .selected .index") == ["#1999"]


def test_no_input_is_replaced_and_a_bad_path_is_refused_before_the_work():
    save_classifier("net.onnx")
    before = Path("net.onnx").read_bytes(), Path("data.npz").read_bytes()
    for arguments, cause in (
        (("inspect", "net.onnx", "--html", "./net.onnx"), "would replace net.onnx"),
        (("evaluate", "net.onnx", "data.npz", "--html", "data.npz"), "would replace data.npz"),
        (("verify", "net.onnx", "x=data.npz", "--html", "data.npz"), "would replace data.npz"),
        (("bench", "net.kiln", "--html", "a", "--chrome-trace", "./a"), "would replace a"),
        (("inspect", "net.onnx", "--html", "none/page.html"), "does not exist"),
        (("inspect", "net.onnx", "--html", "."), "is a folder"),
    ):
        assert cause in tensorkiln(*arguments, status=2).stderr
    assert (Path("net.onnx").read_bytes(), Path("data.npz").read_bytes()) == before


def test_bad_arguments_are_named():
    x = torch.ones(2)
    engine, other = (tk.compile(model, x, target="cpu") for model in (torch.neg, torch.exp))
    profile = pickle.loads(pickle.dumps(tk.profile(engine, x, calls=1)))
    for reports, options, cause in (
        ([tk.profile(other, x, calls=1)], {}, "another engine"),
        ([profile, profile], {}, "two were given"),
        ([engine], {}, "got Engine"),
        ([profile], {"sources": "none.py"}, "cannot read the source file none.py"),
    ):
        with pytest.raises(tk.InputError, match=cause):
            engine.plan.save_html("page.html", *reports, **options)
    assert not Path("page.html").exists()
