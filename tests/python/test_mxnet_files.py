"""MXNet's files as they really come, and what is said of those that cannot be used."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from mxnet_draws import draw_all

import tensorkiln as tk

ROOT = Path(__file__).parents[2]
RECORDED = ROOT / "tests" / "mxnet" / "recorded"
KNOWN = dict(np.load(RECORDED / "files.npz"))
IMAGE = KNOWN["image"]


def assert_matches(actual, expected, bound=1e-5):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound * np.abs(expected).max())


def build(path, inputs=IMAGE, **options):
    return tk.compile(path, inputs, target="cpu", **options)


@pytest.fixture
def symbol(tmp_path):
    """A copy of a Module's checkpoint."""
    shutil.copy(RECORDED / "module-0003.params", tmp_path)
    return Path(shutil.copy(RECORDED / "module-symbol.json", tmp_path))


@pytest.fixture
def params(symbol):
    return symbol.with_name("module-0003.params")


@pytest.fixture
def public():
    folder = ROOT.parent / "shared" / "mxnet-files"
    if not folder.is_dir():
        pytest.skip("needs the public MXNet files in ../shared/mxnet-files")
    return folder


def edit(path, name, **changes):
    """Changes one node's attributes, or with `op` its operator."""
    graph = json.loads(path.read_text())
    node = next(node for node in graph["nodes"] if node["name"] == name)
    node["op"] = changes.pop("op", node["op"])
    node.setdefault("attrs", {}).update(changes)
    path.write_text(json.dumps(graph))


def write_symbol(path, *nodes, heads=None, version=10901):
    """A node is the name of a variable, or (operator, inputs' places, attributes)."""
    listed = [
        {"op": "null", "name": node, "inputs": []}
        if isinstance(node, str)
        else {"op": node[0], "name": f"n{i}", "inputs": [[k, 0] for k in node[1]], "attr": node[2]}
        for i, node in enumerate(nodes)
    ]
    graph = {
        "nodes": listed,
        "heads": [[head, 0] for head in heads or [len(nodes) - 1]],
        "attrs": {"mxnet_version": ["int", version]},
    }
    path.write_text(json.dumps(graph))
    return path


def read_back(folder, params, names):
    """The arrays of a file, through a graph that returns them."""
    path = write_symbol(folder / "read.json", *names, "x", heads=range(len(names) + 1))
    x = np.zeros(1, "float32")
    return dict(zip(names, build(path, x, params=params)(x), strict=False))


def test_a_checkpoint_has_no_label_among_its_inputs(symbol):
    engine = build(symbol, None, shapes={"data": "1..4,3,4..9,4..9"})
    assert engine.inputs == (tk.TensorInfo("data", "float32", ((1, 4), 3, (4, 9), (4, 9))),)
    assert engine.outputs == (tk.TensorInfo("softmax_output", "float32", ((1, 4), 5)),)
    assert_matches(engine(IMAGE), KNOWN["module"])
    assert_matches(engine(data=IMAGE[1:]), KNOWN["module"][1:])


def test_a_gluon_export_takes_its_blocks_arguments_in_order():
    inputs = IMAGE, KNOWN["vector"]
    engine = build(RECORDED / "gluon", inputs, shapes={0: ((1, 8), 3, 6, 5)})
    assert [(port.name, port.shape[0]) for port in engine.inputs] == [
        ("data0", (1, 8)),
        ("data1", (1, 8)),
    ]
    for index, result in enumerate(engine(*(each[:1] for each in inputs))):
        assert_matches(result, KNOWN[f"gluon_{index}"][:1])


def test_a_graph_is_cut_and_its_results_named(symbol, tmp_path):
    build(symbol, outputs=["pool_output", "fc"], output_names=["a", "b"]).save(
        tmp_path / "cut.kiln"
    )
    results = tk.load(tmp_path / "cut.kiln").run({"data": IMAGE})
    assert_matches(results["a"], KNOWN["module_pool"])
    assert_matches(results["b"], KNOWN["module_fc"])


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
        lambda text: text.replace('"attrs": {\n', '"attr": {\n').encode(),
        lambda text: text.replace(", 0]", "]").encode(),
        lambda text: text.replace('"name": "relu"', '"name": "激活 层"').encode(),
        lambda text: text.replace("SoftmaxOutput", "Softmax").encode(),
        lambda text: text.replace("BatchNorm", "CuDNNBatchNorm").encode(),
    ],
    ids=["mark", "crlf", "utf-16", "sorted", "attr", "pairs", "script", "alias", "cudnn"],
)
def test_other_ways_to_write_the_symbol(symbol, rewrite):
    rewritten = rewrite(symbol.read_text())
    assert rewritten != symbol.read_bytes()
    symbol.write_bytes(rewritten)
    assert_matches(build(symbol)(IMAGE), KNOWN["module"])


@pytest.mark.parametrize(
    ("kernel", "yes", "no"),
    [
        ("[3,3]", "true", "false"),
        ("(3L, 3L)", "1", "0"),
        (" ( 3 , 3 , ) ", "TRUE", "None"),
        ("(np.int64(3), 3.0)", True, False),
        ([3, 3], 1, None),
    ],
)
def test_other_ways_to_spell_values(symbol, kernel, yes, no):
    edit(symbol, "conv", kernel=kernel, no_bias=no, stride="()", dilate="None", weight_lr_mult="2")
    edit(symbol, "pool", global_pool=yes)
    assert_matches(build(symbol)(IMAGE), KNOWN["module"])


@pytest.mark.parametrize(
    ("symbol_name", "params_name"),
    [
        ("моя модель-symbol.json", "моя модель-0000.params"),
        ("NET-SYMBOL.JSON", "NET-0012.PARAMS"),
        ("net-symbol", "net-0001"),
        ("net.json", "net.params"),
        ("net-\udcff-symbol.json", "net-\udcff-0000.params"),
    ],
)
def test_other_names_of_files(symbol, params, symbol_name, params_name, tmp_path):
    params.rename(params.with_name(params_name))
    symbol.with_name("net-50-0000.params").write_text("another model's")
    build(symbol.rename(symbol.with_name(symbol_name))).save(tmp_path / "net.kiln")
    assert_matches(tk.load(tmp_path / "net.kiln")(IMAGE), KNOWN["module"])


@pytest.mark.parametrize("file", ["storage", "numpy_shapes"])
def test_every_type_and_storage(file, tmp_path):
    names = [key.removeprefix(f"{file}_") for key in KNOWN if key.startswith(file)]
    for name, array in read_back(tmp_path, RECORDED / f"{file}.params", names).items():
        np.testing.assert_array_equal(array, KNOWN[f"{file}_{name}"], strict=True)


@pytest.mark.parametrize(
    ("array", "nothing"),
    [
        (struct.pack("<3I", 2, 2, 3), struct.pack("<I", 0)),
        (struct.pack("<2I2q", 0xF993FAC8, 2, 2, 3), struct.pack("<2I", 0xF993FAC8, 0)),
        (struct.pack("<3I2q", 0xF993FAC9, 0, 2, 2, 3), struct.pack("<IiI", 0xF993FAC9, -1, 0)),
        (struct.pack("<3I2q", 0xF993FACA, 0, 2, 2, 3), struct.pack("<2Ii", 0xF993FACA, 0, -1)),
    ],
    ids=["legacy", "v1", "v2", "v3"],
)
def test_every_layout_with_an_empty_array_first(array, nothing, tmp_path):
    values = np.arange(6, dtype="float16").reshape(2, 3)
    from_gpu = array + struct.pack("<3i", 2, 1, 2) + values.tobytes()
    names = struct.pack("<QQ5sQ5s", 2, 5, b"arg:e", 5, b"aux:w")
    (tmp_path / "p").write_bytes(struct.pack("<3Q", 0x112, 0, 2) + nothing + from_gpu + names)
    np.testing.assert_array_equal(
        read_back(tmp_path, tmp_path / "p", "w")["w"], values, strict=True
    )


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_weights_in_numpys_format(save, tmp_path):
    values = np.asfortranarray(np.arange(6, dtype="float32").reshape(2, 3))
    with (tmp_path / "p.params").open("wb") as file:
        save(file, **{"arg:w": values})
    np.testing.assert_array_equal(read_back(tmp_path, tmp_path / "p.params", "w")["w"], values)


def test_an_old_argmax_takes_all_elements_for_axis_minus_one(tmp_path):
    x = np.float32([[1, 2, 0], [7, 3, 4]])
    for version, expected in [(904, [3]), (905, [1, 0])]:
        path = write_symbol(
            tmp_path / "a.json", "x", ("argmax", [0], {"axis": "-1"}), version=version
        )
        assert build(path, x)(x).tolist() == expected


def test_a_batch_that_was_saved_with_the_weights_is_not_frozen(tmp_path):
    path = write_symbol(tmp_path / "a.json", "data", ("negative", [0], {}))
    assert_matches(build(path, params={"arg:data": IMAGE * 0})(IMAGE), -IMAGE)


def test_a_stated_shape_and_type_need_no_example(symbol):
    edit(symbol, "data", __shape__="(2, 3, 6, 5)", __dtype__="2")
    engine = build(symbol, None)
    assert engine.inputs == (tk.TensorInfo("data", "float16", (2, 3, 6, 5)),)
    assert_matches(engine(IMAGE.astype("float16")), KNOWN["module"].astype("float16"), 5e-3)


def test_mtcnn(public):
    image = np.load(RECORDED / "public.npz")
    engine = build(public / "det1-symbol.json", None, shapes={"data": "1,3,12..640,12..640"})
    for index, result in enumerate(engine(image["image"])):
        assert_matches(result, image[f"det1_{index}"])


def test_a_graph_of_mxnet_0_8_gets_its_moving_statistics(public):
    known = np.load(RECORDED / "public.npz")
    recipes = json.loads(str(known["old_weights"]))
    engine = build(public / "save_000800.json", known["rows"], params=draw_all("old", recipes))
    assert_matches(engine(known["rows"]), known["old"])


def test_arrays_without_names(symbol, public):
    with pytest.raises(tk.FormatError, match=r"legacy_ndarray\.v0 have no names"):
        build(symbol, params=public / "legacy_ndarray.v0")


@pytest.mark.parametrize("which", ["symbol", "params"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"\n\n<!DOCTYPE html>\n<html><body>Sign in</body></html>", "HTML page"),
        (b"Not Found", "is n(either|ot) an"),
    ],
)
def test_a_failed_download(symbol, params, which, content, cause):
    path = {"symbol": symbol, "params": params}[which]
    path.write_bytes(content)
    with pytest.raises(tk.FormatError, match=f"{path.name}.*{cause}"):
        build(symbol)


@pytest.mark.parametrize("which", ["symbol", "params"])
def test_a_file_cut_anywhere(symbol, params, which):
    path = {"symbol": symbol, "params": params}[which]
    whole = path.read_bytes().rstrip()
    for length in range(1, len(whole), 23):
        path.write_bytes(whole[:length])
        with pytest.raises(tk.FormatError, match=f"{path.name}: it is cut short after {length} "):
            build(symbol)


def test_damaged_weights_never_crash(tmp_path):
    whole = (RECORDED / "storage.params").read_bytes()
    refused = 0
    for place in range(8, len(whole), 7):
        (tmp_path / "p").write_bytes(whole[:place] + b"\xf7" + whole[place + 1 :])
        try:
            read_back(tmp_path, tmp_path / "p", [])
        except tk.FormatError:
            refused += 1
    assert refused > len(whole) // 28


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"model_type": "bert"}', "not an MXNet symbol"),
        ('{"nodes": [1]}', "list of objects"),
        ('{"nodes": [{"op": "null", "inputs": []}]}', "node 0: 'name' is missing"),
        ('{"nodes": [{"op": "a", "name": "a", "inputs": [[0, 0]]}]}', "does not come before"),
        ('{"nodes": [{"op": "null", "name": "a", "inputs": []}], "heads": [[-1, 0]]}', "heads"),
        ('{"nodes": [], ]', "not valid JSON.*column 15"),
        ('{"a":' * 100_000, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_json_that_is_no_symbol(symbol, text, cause):
    symbol.write_text(text)
    with pytest.raises(tk.FormatError, match=f"{symbol.name}.*{cause}"):
        build(symbol)


def test_weights_that_are_missing_several_or_anothers(symbol, params):
    with pytest.raises(tk.FormatError, match=r"0003\.params: it holds MXNet weights and no graph"):
        build(params)
    with pytest.raises(tk.FormatError, match=r"gluon-0000\.params .* belongs to another model"):
        build(symbol, params=RECORDED / "gluon-0000.params")
    with pytest.raises(tk.FormatError, match=r"save_parameters\.params .*conv\.bias.*export\(\)"):
        build(RECORDED / "gluon-symbol.json", params=RECORDED / "save_parameters.params")
    with pytest.raises(tk.FormatError, match="lacks the weights 'conv_weight', 'norm_gamma'"):
        build(symbol, params={"conv_bias": np.zeros(4, "float32")})

    later = shutil.copy(params, params.with_name("module-0010.params"))
    with pytest.raises(
        tk.InputError, match=r"several.*'module-0003\.params', 'module-0010\.params'"
    ):
        build(symbol)
    assert_matches(build(symbol, params=later)(IMAGE), KNOWN["module"])
    params.unlink()
    later.unlink()
    with pytest.raises(
        tk.InputError, match=r"symbol\.json needs the weights 'conv_weight'.*no \.params"
    ):
        build(symbol)
    with pytest.raises(tk.InputError, match=r"cannot open .*0010\.params"):
        build(symbol, params=later)


def test_one_error_lists_every_node_that_cannot_be_compiled(symbol):
    edit(symbol, "conv", sparkle="1")
    edit(symbol, "pool", op="Proposal")
    with pytest.raises(tk.UnsupportedError) as caught:
        build(symbol)
    assert str(caught.value).splitlines() == [
        f"{symbol} cannot be compiled:",
        "  mxnet::Convolution at node 'conv'",
        "    the attribute 'sparkle' is not supported",
        "  mxnet::Proposal at node 'pool'",
        "    mxnet::Proposal has no converter",
    ]


def test_dropout_that_is_always_random_is_refused(tmp_path):
    path = write_symbol(tmp_path / "a.json", "x", ("Dropout", [0], {"mode": "always"}))
    with pytest.raises(tk.UnsupportedError, match=r"node 'n1'\s+with mode 'always' it is random"):
        build(path)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_users_converter_takes_a_custom_node(tmp_path, dtype):
    @tk.converter(f"mxnet::affine_{dtype}")
    def convert(graph, x, shift, *, scale, axes, negate):
        y = graph.transpose(graph.add(graph.mul(x, scale), shift), axes)
        return x, graph.neg(y) if negate else y

    settings = {"op_type": f"affine_{dtype}", "scale": "0.5", "axes": "(1L, 0L)", "negate": "True"}
    path = write_symbol(tmp_path / "a.json", "x", "shift", ("Custom", [0, 1], settings))
    path.write_text(path.read_text().replace('"heads": [[2, 0]]', '"heads": [[2, 1]]'))
    x, shift = IMAGE[0, 0].astype(dtype), IMAGE[1, 1, 0].astype(dtype)
    engine = build(path, np.zeros_like(x), params={"shift": shift})
    assert_matches(engine(x), -(x / 2 + shift).T, 1e-5 if dtype == "float32" else 5e-3)


def test_a_users_converter_wins_or_declines(tmp_path):
    @tk.converter("mxnet::hard_sigmoid")
    def convert(graph, x, **settings):
        if settings != {"alpha": 123}:
            raise tk.Decline("not mine")
        return graph.neg(x)

    nodes = ("hard_sigmoid", [0], {"alpha": "123"}), ("hard_sigmoid", [0], {})
    mine, ours = build(write_symbol(tmp_path / "a.json", "x", *nodes, heads=[1, 2]))(IMAGE)
    assert_matches(mine, -IMAGE)
    assert_matches(ours, np.clip(IMAGE / 5 + 0.5, 0, 1))


def test_a_batch_that_a_reshape_fixes_is_checked(tmp_path):
    path = write_symbol(tmp_path / "a.json", "x", ("Reshape", [0], {"shape": "(4, -1)"}))
    engine = build(path, None, shapes={"x": "1..8,2"})
    assert engine(np.ones((6, 2), "float32")).shape == (4, 3)
    with pytest.raises(tk.InputError, match="to reshape"):
        engine(np.ones((5, 2), "float32"))


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"inputs": None}, tk.InputError, "does not state the shape of the input 'data'"),
        ({"inputs": (IMAGE, IMAGE)}, tk.InputError, "inputs 'data'; got position 1"),
        ({"inputs": IMAGE[:, :2]}, tk.UnsupportedError, r"\[4, 3, 3, 3\], where .* \[4, 2, 3, 3\]"),
        ({"inputs": "image.jpg"}, tk.InputError, "must be an array"),
        ({"shapes": {"x": "2,3,6,5"}}, tk.InputError, "inputs 'data'; got 'x'"),
        ({"shapes": {0: "4..8,3,6,5"}}, tk.InputError, r"stated as 4\.\.8; its example has 2"),
        ({"shapes": {0: "2,3"}}, tk.InputError, "must have 4 axes"),
        ({"outputs": ["fc9"]}, tk.InputError, "such as 'softmax_output'; got 'fc9'"),
        ({"output_names": ["a", "b"]}, tk.InputError, "a name for each"),
        ({"params": 3}, tk.InputError, "params must be a path"),
    ],
)
def test_bad_arguments(symbol, options, error, cause):
    with pytest.raises(error, match=cause):
        build(symbol, **options)


def test_the_trace_names_file_node_and_operator(symbol, monkeypatch, capfd):
    monkeypatch.setenv("MXNET_TENSORRT_VERBOSE", "1")
    build(symbol)
    trace = capfd.readouterr().err
    assert f"Found 'mxnet::BatchNorm' (converter available) in node 'norm'\n{symbol}\n" in trace
    assert "mxnet::Convolution (module-symbol.json, node 'conv'): fused into" in trace
    build(symbol, log_level="warning")
    monkeypatch.setenv("MXNET_TENSORRT_VERBOSE", "0")
    build(symbol)
    assert capfd.readouterr().err == ""


def test_the_variable_for_fp16(symbol, monkeypatch):
    def plan(**options):
        return str(tk.inspect(symbol, IMAGE, target="cuda", **options))

    half, single = plan(precision="fp16"), plan()
    assert half != single
    monkeypatch.setenv("MXNET_TENSORRT_USE_FP16", "1")
    assert (plan(), plan(precision="fp32")) == (half, single)
    monkeypatch.setenv("MXNET_TENSORRT_USE_FP16", "maybe")
    with pytest.raises(tk.InputError, match="MXNET_TENSORRT_USE_FP16 must be an integer"):
        plan()


def test_the_variable_for_the_batch(symbol, monkeypatch):
    monkeypatch.setenv("MXNET_TENSORRT_MAX_BATCH_SIZE", "16")
    engine = build(symbol, IMAGE[:1])
    assert engine.inputs[0].shape[0] == (1, 16)
    assert_matches(engine(IMAGE), KNOWN["module"])
    assert build(symbol, shapes={0: "1..3,3,6,5"}).inputs[0].shape[0] == (1, 3)
    monkeypatch.setenv("MXNET_TENSORRT_MAX_BATCH_SIZE", "1")
    assert build(symbol).inputs[0].shape[0] == (1, 2)


def test_a_users_converter_takes_a_custom_operator(tmp_path):
    @tk.converter("mxnet::scaled_for_test")
    def scaled(graph, x, factors):
        return graph.mul(x, factors[1])

    attributes = {"op_type": "scaled_for_test", "factors": "(1, 2.5)"}
    path = write_symbol(tmp_path / "a.json", "x", ("Custom", [0], attributes))
    assert_matches(build(path)(IMAGE), IMAGE * np.float32(2.5))


@pytest.mark.parametrize("way", ["file", "keyword", "arrays", "symbol"])
def test_refit_takes_params_with_or_without_the_symbol(symbol, params, tmp_path, way):
    variables = [n["name"] for n in json.loads(symbol.read_text())["nodes"] if n["op"] == "null"]
    names = [name for name in variables if name not in ("data", "softmax_label")]
    trained = read_back(tmp_path, params, names)
    engine = build(symbol, params={name: np.ones_like(each) for name, each in trained.items()})
    with pytest.raises(tk.InputError, match=f"'{names[0]}' is missing"):
        engine.refit({name: trained[name] for name in names[1:]})
    if way == "keyword":
        engine.refit(params=params)
    else:
        engine.refit({"file": params, "arrays": trained, "symbol": symbol}[way])
    assert_matches(engine(IMAGE), KNOWN["module"])
    edit(symbol, "relu", act_type="tanh")
    with pytest.raises(tk.InputError, match=r"another architecture.*'relu'"):
        engine.refit(symbol)
