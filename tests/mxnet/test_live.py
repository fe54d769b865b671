"""Comparisons with real MXNet, in its own environment: `make test-mxnet`."""

import subprocess
import sys

import faces
import numpy as np
import pytest
from grid import grid_cases
from mxnet_draws import draw, draw_all
from oracle import PUBLIC_FILES, RECORDER, Case, mx, run

import tensorkiln as tk
from tensorkiln import _native

vision = mx.gluon.model_zoo.vision
ZOO = [
    "alexnet",
    "densenet121",
    "inceptionv3",
    "mobilenet1.0",
    "mobilenetv2_1.0",
    "resnet18_v1",
    "resnet18_v2",
    "resnet50_v1",
    "resnet50_v2",
    "squeezenet1.0",
    "squeezenet1.1",
    "vgg11",
    "vgg11_bn",
]


def engines(model, inputs, precisions=("fp32",), **options):
    """The CPU's engine, and a GPU's: on one if there is one, or else its plan on the CPU."""
    yield "fp32", tk.compile(model, inputs, target="cpu", **options)
    for precision in precisions:
        has_gpu = not _native.target_obstacle("cuda")
        tune = "auto" if has_gpu else "none"
        engine = tk.compile(model, inputs, target="cuda", precision=precision, tune=tune, **options)
        yield precision, engine if has_gpu else tk.Engine(_native.run_plan_on_cpu(engine._model))


def results_of(engine, inputs):
    return list(engine.run(inputs).values())


def assert_models_agree(results, expected):
    assert [each.shape for each in results] == [each.shape for each in expected]
    for ours, theirs in zip(results, expected, strict=True):
        assert np.linalg.norm(ours - theirs) < 1e-3 * np.linalg.norm(theirs)


@mx.init.register
class Lively(mx.init.MSRAPrelu):
    """GluonCV's SSD hands its norms to the weights' initializer too."""

    def _init_weight(self, name, array):
        (super()._init_weight if array.ndim > 1 else self._init_one)(name, array)


def drawn(block, *examples):
    """Hybridized, with weights that keep a signal alive and norms that do something."""
    mx.random.seed(0)
    block.initialize(Lively(factor_type="in", slope=0.5))
    block.hybridize()
    block(*map(mx.nd.array, examples))
    for name, parameter in block.collect_params(".*(gamma|var|beta|mean|bias)$").items():
        kind = "uniform:0.5:1" if name.endswith("gamma") else "uniform:-0.1:0.1"
        kind = "uniform:0.8:1.5" if name.endswith("var") else kind
        parameter.set_data(mx.nd.array(draw(name.partition("_")[2], kind, parameter.shape)))
    return block


def called(block, *inputs):
    results = block(*map(mx.nd.array, inputs))
    return [
        each.asnumpy() for each in (results if isinstance(results, list | tuple) else [results])
    ]


@pytest.mark.parametrize("case", grid_cases(small=False), ids=lambda case: case.name)
def test_grid(case):
    weights = draw_all(case.name, case.weights())
    examples = draw_all("example", case.inputs)
    for precision, engine in engines(case.symbol, examples, ["fp32", "fp16"], params=weights):
        for seed in "abc":
            inputs = draw_all(seed, case.inputs)
            (ours,), (theirs,) = results_of(engine, inputs), case.expected(inputs, weights)
            bound = (5e-3 if precision == "fp16" else 1e-5) * np.nanmax(np.abs(theirs))
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=bound)


@pytest.mark.parametrize("name", ZOO)
def test_vision_zoo(name, tmp_path):
    side = 299 if name == "inceptionv3" else 224
    image = draw("image", "normal", (1, 3, side, side))
    block = drawn(vision.get_model(name), image)
    block.export(str(tmp_path / "net"))
    shapes = {"data": f"1..8,3,{side},{side}"}
    engine = tk.compile(tmp_path / "net-symbol.json", shapes=shapes)
    assert_models_agree([engine(image)], called(block, image))


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("ssd_300_vgg16_atrous_voc", 300),
        ("ssd_512_mobilenet1.0_voc", 256),
        ("ssd_512_resnet50_v1_voc", 256),
        ("yolo3_darknet53_voc", 160),
        ("yolo3_mobilenet1.0_coco", 160),
    ],
)
def test_detectors(name, side, tmp_path):
    import gluoncv

    image = draw("image", "normal", (1, 3, side, side + 32)) / 8
    block = drawn(gluoncv.model_zoo.get_model(name, pretrained_base=False), image)
    block.export(str(tmp_path / "net"))
    path, shapes = (
        tmp_path / "net-symbol.json",
        {"data": f"1..4,3,{side}..{side + 64}/32,{side}..{side + 64}/32"},
    )
    symbol, arguments, states = mx.model.load_checkpoint(str(tmp_path / "net"), 0)
    inner = symbol.get_internals()
    nms = next(each for each in inner if "box_nms" in each.name)
    before = nms.get_children()[0]
    (candidates,) = run(before, {"data": image}, {**arguments, **states})

    outputs = [before.list_outputs()[0], *symbol.list_outputs()]
    ours, *detections = tk.compile(path, shapes=shapes, outputs=outputs)(image)
    # An untrained network has many scores within rounding of each other, or of the threshold. So
    # the candidates are compared, and then what MXNet's suppression makes of ours.
    both = (ours[..., 0] >= 0) & (candidates[..., 0] >= 0)
    assert both.sum() > 0.999 * max((ours[..., 0] >= 0).sum(), (candidates[..., 0] >= 0).sum())
    for columns in (slice(0, 1), slice(1, 2), slice(2, 6)):
        assert_models_agree([ours[both][:, columns]], [candidates[both][:, columns]])
    kept = mx.nd.contrib.box_nms(mx.nd.array(ours), **nms.list_attr()).asnumpy()[:, :100]
    assert (kept[..., 0] >= 0).sum() > 10
    np.testing.assert_array_equal(np.concatenate(detections, -1), kept)


@pytest.mark.parametrize(
    ("network", "kind", "ranges", "shapes"),
    [
        (faces.arcface, "integers:0:256", "1..8,3,112,112", [(2, 3, 112, 112)]),
        (faces.retinaface, "normal", "1,3,32..1024,32..1024", [(1, 3, 96, 64), (1, 3, 77, 101)]),
    ],
)
def test_faces(network, kind, ranges, shapes):
    case = Case("faces", network(), {"data": (kind, shapes[0])})
    weights = draw_all("faces", case.weights())
    for _, engine in engines(case.symbol, None, params=weights, shapes={"data": ranges}):
        for shape in shapes:
            inputs = {"data": draw("image", kind, shape)}
            assert_models_agree(results_of(engine, inputs), case.expected(inputs, weights))


@pytest.mark.skipif(not PUBLIC_FILES.is_dir(), reason="needs ../shared/mxnet-files")
def test_mtcnn_as_load_checkpoint_gives_it():
    checkpoint = symbol, arguments, states = mx.model.load_checkpoint(str(PUBLIC_FILES / "det1"), 1)
    for _, engine in engines(checkpoint, None, shapes={"data": "1..2,3,12..512,12..512"}):
        for shape in [(1, 3, 12, 12), (2, 3, 13, 14), (1, 3, 201, 150)]:
            inputs = {"data": draw("image", "uniform:-1:1", shape)}
            expected = run(symbol, inputs, {**arguments, **states})
            assert_models_agree(results_of(engine, inputs), expected)


@pytest.mark.parametrize("layer", ["LSTM", "GRU", "RNN"])
def test_a_language_model(layer):
    block = mx.gluon.nn.HybridSequential()
    block.add(
        mx.gluon.nn.Embedding(5000, 32),
        getattr(mx.gluon.rnn, layer)(48, num_layers=2, bidirectional=True, dropout=0.5),
        mx.gluon.nn.Dense(10, flatten=False),
    )
    drawn(block, np.zeros((3, 2), "float32"))
    for _, engine in engines(block, None, shapes={0: "1..64,1..8"}):
        for shape in [(1, 1), (37, 3)]:
            words = np.random.RandomState(0).randint(0, 5000, shape).astype("float32")
            assert_models_agree([engine(words)], called(block, words))


def test_a_block_is_left_as_it_was():
    image = draw("image", "normal", (2, 3, 8, 8))
    block = mx.gluon.nn.HybridSequential()
    block.add(mx.gluon.nn.Conv2D(4, 3), mx.gluon.nn.BatchNorm(), mx.gluon.nn.Dense(3))
    block.initialize()
    with pytest.raises(tk.InputError, match="has no value yet"):
        tk.compile(block, image)
    expected = called(block, image)
    assert_models_agree([tk.compile(block, mx.nd.array(image))(image)], expected)
    assert not block._cached_graph


def test_a_block_in_half_precision(tmp_path):
    image = draw("image", "normal", (1, 3, 64, 64))
    block = drawn(vision.resnet18_v1(), image)
    (expected,) = called(block, image)
    block.export(str(tmp_path / "net"))
    half = mx.gluon.SymbolBlock.imports(
        str(tmp_path / "net-symbol.json"), ["data"], str(tmp_path / "net-0000.params")
    )
    for name, parameter in half.collect_params().items():
        parameter.cast("float32" if "batchnorm" in name else "float16")
    result = tk.compile(half, shapes={0: image.shape})(image.astype("float16"))
    assert result.dtype == "float16"
    assert np.linalg.norm(result - expected) < 5e-3 * np.linalg.norm(expected)


def test_a_symbol_with_its_two_dictionaries():
    symbol = mx.sym.BatchNorm(mx.sym.var("data"), fix_gamma=False, name="n")
    case = Case("n", symbol, {"data": ("normal", (2, 3))})
    weights = {name: mx.nd.array(each) for name, each in draw_all("n", case.weights()).items()}
    arguments = {name: weights[name] for name in symbol.list_arguments()[1:]}
    states = {name: weights[name] for name in symbol.list_auxiliary_states()}
    inputs = draw_all("n", case.inputs)
    engine = tk.compile(symbol, inputs, params=(arguments, states))
    assert_models_agree(results_of(engine, inputs), case.expected(inputs, weights))


def test_verify_with_a_recording_of_a_deep_model(tmp_path):
    image = draw("image", "normal", (1, 3, 64, 64))
    block = drawn(vision.resnet50_v2(), image)
    called(block, image)
    block.export(str(tmp_path / "net"))
    symbol, recording = tmp_path / "net-symbol.json", tmp_path / "values.npz"
    np.save(tmp_path / "x.npy", draw("other", "normal", image.shape))
    arguments = [symbol, tmp_path / "net-0000.params", tmp_path / "x.npy", "-o", recording]
    subprocess.run([sys.executable, RECORDER, *arguments], check=True)
    for _, engine in engines(symbol, image, ("fp16",)):
        report = tk.verify(engine, symbol, reference=recording)
        assert report.ok, report
        assert len(report.operators) > 50

    planted = [True]

    @tk.converter("mxnet::elemwise_add")
    def convert(graph, a, b):
        if not planted or a.shape[1] != 1024:
            raise tk.Decline("the fault is in the third stage")
        return graph.add(a, graph.mul(b, 1.001))

    try:
        found = tk.verify(tk.compile(symbol, image), symbol, reference=recording).first_divergence
    finally:
        planted.clear()
    assert (found.operator, found.cause) == ("mxnet::elemwise_add", "converter")
    assert found.module.endswith("stage3__plus0")
