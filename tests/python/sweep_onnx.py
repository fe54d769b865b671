"""The ONNX tests that are too slow for every run: `make test-onnx`."""

import numpy as np
import onnx
import onnx_suite
import pytest
import torch
import torchvision
from backends import randomized, relative_error, run_pytorch
from onnx_models import assert_same, build, compare, ints, normal, oracle, parse
from test_onnx_models import SHAPES, check_export, export

import tensorkiln as tk

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(params=onnx_suite.BACKEND_PARAMETERS)
def backend(request):
    return request.param


def with_seeded_weights(model):
    """The suite's graphs fill every weight with one number, which makes all classes alike."""
    shapes = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    variances = {node.input[4] for node in model.graph.node if node.op_type == "BatchNormalization"}
    generator = np.random.default_rng(0)
    for node in [each for each in model.graph.node if each.op_type == "ConstantOfShape"]:
        shape, name = shapes[node.input[0]], node.output[0]
        weight = generator.standard_normal(shape, np.float32) / np.float32(
            np.prod(shape[1:]) ** 0.5
        )
        weight = abs(weight) + 1 if name in variances else weight
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
        model.graph.node.remove(node)
    model.ir_version = max(model.ir_version, 4)  # From which a weight need not be an input.
    return model


@pytest.mark.parametrize(
    "path", sorted((onnx_suite.DATA / "light").glob("*.onnx")), ids=lambda p: p.stem
)
def test_model_zoo(path, backend):
    engine = build(path, backend)
    (port,) = engine.inputs
    count = np.prod(port.shape)
    ramp = (np.arange(count) / count).astype(np.float32).reshape(port.shape)  # The suite's input.
    expected = onnx.numpy_helper.to_array(
        onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb"))
    )
    np.testing.assert_allclose(
        engine(ramp), expected, rtol=2e-3 if "densenet" in path.name else 1e-3, atol=1e-7
    )
    compare(
        with_seeded_weights(onnx.load(path)),
        {port.name: normal(*port.shape)},
        backend=backend,
        bound=1e-3,
    )


def test_the_suites_nodes_at_their_older_opsets(subtests):
    """Each case is run at each earlier version of its operator for which ONNX Runtime takes it."""
    versions = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        versions.setdefault(schema.name, set()).add(max(schema.since_version, 7))
    compared = 0
    for case in onnx_suite.cases("node"):
        model = case.model()
        if case.reason_left_out() or len(model.graph.node) > 1 or model.graph.node[0].domain:
            continue
        if case.name == "test_onehot_negative_indices":
            continue  # ONNX Runtime wraps them at opset 9 too, where they mean no class.
        inputs, expected = case.data_sets()[0]
        feed = dict(zip([each.name for each in model.graph.input], inputs, strict=True))
        newest = model.opset_import[0].version
        model.ir_version = min(model.ir_version, 10)
        try:
            assert_same(oracle(model)(feed), expected, 1e-3)
        except Exception:
            continue  # It is no oracle for a case that it fails itself.
        for opset in sorted(v for v in versions[model.graph.node[0].op_type] if v < newest):
            model.opset_import[0].version = opset
            try:
                theirs = oracle(model)(feed)
            except Exception:
                continue
            compared += 1
            with subtests.test(case.name, opset=opset):
                ours = onnx_suite.Prepared(model, "cpu").run(feed)
                assert_same(ours, theirs, 5e-3 if theirs[0].dtype == np.float16 else 1e-4)
    print(f"{compared} cases compared")
    assert compared > 900


def test_a_model_over_2_gb(tmp_path):
    rows, width = 600_000, 1024
    table = np.memmap(tmp_path / "table.bin", np.float32, "w+", shape=(rows, width))
    table[[0, -1]] = normal(2, width)
    table.flush()
    model = parse("g (int64[n] x) => (float[] y) { y = Gather(table, x) }")
    weight = model.graph.initializer.add(
        name="table", data_type=1, dims=[rows, width], data_location=1
    )
    weight.external_data.add(key="location", value="table.bin")
    (tmp_path / "big.onnx").write_bytes(model.SerializeToString())
    assert table.nbytes > 2**31
    np.testing.assert_array_equal(
        build(tmp_path / "big.onnx")(ints(rows - 1, 0, 7)), table[[-1, 0, 7]]
    )


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize(
    "name", ["resnet18", "mobilenet_v3_small", "shufflenet_v2_x0_5", "convnext_tiny", "swin_t"]
)
def test_torchvision_through_both_exporters(name, dynamo, tmp_path):
    model = randomized(torchvision.models.get_model(name))
    wrapped = torch.nn.Module()
    wrapped.model, wrapped.forward = model, lambda *inputs: model(*inputs)
    engine = build(
        export(wrapped.eval(), (torch.randn(2, 3, 64, 64),), tmp_path / "m.onnx", dynamo, {0: "n"})
    )
    for batch in (1, 3):
        x = torch.randn(batch, 3, 64, 64)
        assert relative_error(engine(x), run_pytorch(model, x)) < 1e-3


@pytest.mark.parametrize("make", SHAPES)
def test_varying_sizes_through_the_newer_exporter(make, tmp_path):
    check_export(make, True, tmp_path)


def test_no_damage_to_a_file_crashes(tmp_path):
    generator = np.random.default_rng(0)
    outcomes = set()
    for case in onnx_suite.cases("node"):
        whole = (case.folder / "model.onnx").read_bytes()
        for _ in range(8):
            damaged = bytearray(whole)
            damaged[generator.integers(len(whole))] = generator.choice(
                [0, 1, 2, 3, 5, 64, 127, 255]
            )
            (tmp_path / "damaged.onnx").write_bytes(damaged)
            try:
                tk.inspect(tmp_path / "damaged.onnx", target="cpu", log_level="error")
                outcomes.add(None)
            except (tk.FormatError, tk.UnsupportedError, tk.InputError) as error:
                assert "damaged.onnx" in str(error)  # noqa: PT017
                outcomes.add(type(error))
    assert outcomes == {None, tk.FormatError, tk.UnsupportedError, tk.InputError}
