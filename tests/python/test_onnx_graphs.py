"""Sizes, control flow, functions and errors in ONNX models."""

import numpy as np
import pytest
from onnx_models import build, compare, floats, integers, ints, normal, parse
from onnx_suite import BACKEND_PARAMETERS

import tensorkiln as tk


@pytest.fixture(params=BACKEND_PARAMETERS)
def backend(request):
    return request.param


def xs(*shapes):
    return [{"x": normal(*shape)} for shape in shapes]


def test_shape_arithmetic_leaves_no_kernel_and_no_wait():
    model = parse(
        """g (float[n, l, 6] x) => (float[] y) {
          s = Shape(x)
          n = Slice(s, zero, one)
          length = Gather(s, one)
          ones = ConstantOfShape<value=int64[1] {1}>(three)
          wanted = Concat<axis=0>(n, rest, length)
          is_kept = Equal(wanted, rest)
          shape = Where(is_kept, ones, wanted)
          column = Reshape(x, wanted)
          spread = Expand(half, shape)
          y = Mul(column, spread) }""",
        zero=ints(0), one=ints(1), three=ints(3), rest=ints(-1), half=floats(0.5),
    )  # fmt: skip
    engine = compare(model, *xs((1, 1, 6), (3, 5, 6), (2, 300, 6)))
    assert len(engine._model.steps()) == 1
    assert "measure" not in str(engine.plan)


@pytest.mark.parametrize(
    "size",
    [
        "f = Cast<to=1>(n) g = Mul(f, half) h = Ceil(g) k = Cast<to=7>(h)",
        "f = Cast<to=1>(n) g = Div(f, third) h = Floor(g) k = Cast<to=7>(h)",
        "f = Cast<to=1>(n) g = Mul(f, odd) k = Cast<to=7>(g)",
        "f = Cast<to=1>(n) g = Sqrt(f) k = Cast<to=7>(g)",
        "r = Mod(n, seven) d = Sub(seven, r) k = Mod(d, seven)",
        "d = Sub(seven, n) q = Div(d, two) k = Abs(q)",
        "d = Sub(seven, n) r = Mod<fmod=1>(d, two) k = Add(r, two)",
        "less = Less(n, seven) k = Where(less, n, two)",
    ],
)
def test_sizes_by_formula(size, backend):
    model = parse(
        f"""g (float[n] x) => (float[] y) {{
          n = Shape(x) {size} part = Slice(x, zero, k) y = Tile(part, two) }}""",
        zero=ints(0), two=ints(2), seven=ints(7), half=floats(0.5), third=floats(3),
        odd=floats(0.7),
    )  # fmt: skip
    compare(model, *xs(*((n,) for n in range(1, 23))), backend=backend, shapes={"x": "1..64"})


def test_open_sizes_narrow_to_what_the_model_takes():
    model = parse(
        """g (float[n, c, l] x, float[m, 2, k] z) => (float[] y) {
          features = Conv(x, w)
          length = Shape<start=2>(features)
          places = Slice(table, zero, length)
          sum = Add(features, places)
          y = Concat<axis=2>(sum, z) }""",
        w=normal(2, 3, 4), table=normal(77), zero=ints(0),
    )  # fmt: skip
    feeds = [{"x": normal(n, 3, size), "z": normal(n, 2, 5)} for n, size in ((1, 4), (3, 80))]
    engine = compare(model, *feeds)
    assert [port.shape for port in engine.inputs] == [
        ((1, 8192), 3, (4, 80)),
        ((1, 8192), 2, (1, 65536)),
    ]
    narrower = compare(model, *feeds, shapes={"z": "1..4,2,5"})
    assert narrower.inputs[0].shape == ((1, 4), 3, (4, 80))
    with pytest.raises(tk.InputError, match=r"expected shape \[1..4, 3, 4..80\], got \[1, 3, 81\]"):
        narrower(normal(1, 3, 81), normal(1, 2, 5))
    stated = build(model, shapes={"x": "1,3,4..99", "z": "1,2,5"})
    with pytest.raises(
        tk.InputError, match=r"the model needs the sizes .* to be equal\n.*node 'sum'"
    ):
        stated(normal(1, 3, 81), normal(1, 2, 5))


def test_a_size_that_an_exporter_fixed_in_a_reshape_is_fixed_in_the_input():
    text = """g (float[n, l, 2] x) => (float[] y) {
      n = Shape<end=1>(x) shape = Concat<axis=0>(n, ten) y = Reshape(x, shape) }"""
    engine = compare(parse(text, ten=ints(10)), *xs((1, 5, 2), (3, 5, 2)))
    assert engine.inputs[0].shape == ((1, 65536), 5, 2)


def test_a_varying_size_broadcasts_when_it_is_one(backend):
    model = parse("g (float[n, ?] x, float[m, 3] z) => (float[] y) { y = Sub(x, z) }")
    shapes = [((4, 3), 4), ((1, 3), 4), ((4, 1), 1), ((1, 1), 1)]
    engine = compare(
        model, *({"x": normal(*a), "z": normal(b, 3) * 2} for a, b in shapes), backend=backend
    )
    with pytest.raises(tk.InputError, match="the model needs the size n to be 1 or"):
        engine(normal(2, 3), normal(4, 3))


@pytest.mark.parametrize(
    "node",
    [
        'Conv<auto_pad="SAME_UPPER", strides=[2, 3]>(x, w)',
        'MaxPool<auto_pad="SAME_LOWER", strides=[2, 2], kernel_shape=[3, 2]>(x)',
        'AveragePool<auto_pad="SAME_UPPER", strides=[2, 2], kernel_shape=[3, 3]>(x)',
        "ConvTranspose<strides=[2, 2]>(x, w)",
        'Resize<mode="linear">(x, "", halves)',
        'Resize(x, "", uneven)',
        "Slice(x, starts, ends, axes, steps)",
        'Pad<mode="edge">(x, pads)',
        "Pad(x, pads)",
        "ArgMax<axis=2, select_last_index=1>(x)",
    ],
)
def test_one_engine_serves_every_image_size(node, backend):
    model = parse(
        f"g (float[n, 2, h, w_] x) => (y) {{ y = {node} }}",
        w=normal(2, 2, 3, 3), halves=floats(1, 1, 1.5, 0.5), uneven=floats(1, 1, 1.3, 0.7),
        starts=ints(-3, -1), ends=ints(9, -7), axes=ints(2, 3), steps=ints(2, -2),
        pads=ints(0, 0, 1, -1, 0, 0, 2, 1),
    )  # fmt: skip
    compare(model, *xs((1, 2, 2, 4), (2, 2, 7, 9), (1, 2, 10, 13)), backend=backend)


@pytest.mark.parametrize(
    ("node", "values", "bad", "message"),
    [
        ("Reshape(x, v)", [(6, 4), (0, -1), (-1, 1)], (5, 5), "as many elements"),
        ("ReduceSum<keepdims=0>(x, v)", [(0, 1), (-1, 0), (1, 3)], (1, -3), "distinct axes"),
        ("Unsqueeze(x, v)", [(0, 1), (5, 2)], (0, 6), "distinct axes"),
        ("Squeeze(x, v)", [(1,), (-3,)], (0,), "to have size 1"),
        ("Expand(x, v)", [(1, 1, 1), (5, 3, 1)], (1, 2, 1), "to be 1 or 3"),
        ("Slice(x, v, v)", [(0, 1), (1, 0)], None, None),
    ],
)
def test_shapes_and_axes_from_inputs_are_read_in_each_run(node, values, bad, message, backend):
    model = parse(f"g (float[2, 1, 3, 4] x, int64[{len(values[0])}] v) => (y) {{ y = {node} }}")
    feeds = [{"x": normal(2, 1, 3, 4), "v": ints(*each)} for each in values]
    engine = compare(model, *feeds, backend=backend, inputs=feeds[0])
    if bad:
        with pytest.raises(tk.InputError, match=message):
            engine(normal(2, 1, 3, 4), ints(*bad))


def test_sizes_that_depend_on_data_flow_on(backend):
    model = parse(
        """g (float[n] x) => (float[] y, float[] best) {
          positive = Greater(x, zero)
          places = NonZero(positive)
          rows = Transpose(places)
          kept = GatherND(x, rows)
          count = Shape(kept)
          k = Min(count, three)
          best, where = TopK(kept, k)
          y = Mul(kept, kept) }""",
        zero=floats(0), three=ints(3),
    )  # fmt: skip
    compare(model, *xs((2,), (20,)), {"x": floats(-1, -2)}, {"x": floats(4)}, backend=backend)


def test_if_reads_outer_values_and_gives_either_size(backend):
    model = parse(
        """g (float[n] x, bool c) => (float[] y) {
          doubled = Add(x, x)
          y = If(c) <then_branch = t () => (float[] a) { a = Concat<axis=0>(doubled, w) },
                     else_branch = e () => (float[] b) <float[2] v = {5, 6}> {
                       b = Mul(w, v) }> }""",
        w=floats(1, 2),
    )
    compare(
        model,
        *({"x": normal(n), "c": np.array(c)} for n in (1, 4) for c in (True, False)),
        backend=backend,
    )


LOOP = """g (float[2] x, int64 limit, bool go) => (float[] last, float[] steps) {{
  last, steps = Loop({limit}, {go}, x)
  <body = b (int64 i, bool c, float[] v) => (bool more, float[] next, float[] step) {{
    f = Cast<to=1>(i)
    next = {update}
    step = ReduceSum<keepdims=0>(next)
    more = {more} }}> }}"""


@pytest.mark.parametrize("update", ["Add(v, f)", "Concat<axis=0>(v, x)"])
@pytest.mark.parametrize(
    ("limit", "go", "more"),
    [
        ("limit", '""', "Identity(c)"),
        ("limit", "go", "Less(step, twenty)"),
        ('""', "go", "Less(step, twenty)"),
        ("few", "yes", "Identity(c)"),
        ("many", "yes", "Identity(c)"),
        ("few", "yes", "Less(step, twenty)"),
    ],
)
def test_loops(limit, go, more, update, backend):
    model = parse(
        LOOP.format(limit=limit, go=go, update=update, more=more),
        few=np.int64(9), many=np.int64(40), yes=np.array(True), twenty=np.float32(20),
    )  # fmt: skip
    runs = [(3, True), (50, True), (0, True), (3, False)]
    feeds = [{"x": floats(1, 2), "limit": np.array(n), "go": np.array(go)} for n, go in runs]
    compare(model, *feeds, backend=backend)


@pytest.mark.parametrize("length", ["5", "n"])
def test_scan_with_axes_and_directions(length, backend):
    model = parse(
        f"""g (float[2, {length}] x) => (float[2] total, float[2, {length}] y) {{
          total, y = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1],
            scan_input_directions=[1], scan_output_axes=[-1], scan_output_directions=[1],
            body = b (float[2] s, float[2] e) => (float[2] next, float[2] out) {{
              half = Mul(s, start) next = Add(half, e) out = Tanh(next) }}> }}""",
        start=floats(0.5, -1),
    )
    compare(model, *xs((2, 5), *([(2, 1), (2, 40)] if length == "n" else [])), backend=backend)


@pytest.mark.parametrize(
    "table",
    [
        "t = Range(zero, count, one)",
        "shape = Unsqueeze(count, first) c = ConstantOfShape<value=int64[1] {7}>(shape) t = Neg(c)",
    ],
    ids=["range", "fill"],
)
def test_a_huge_constant_is_not_stored(table, tmp_path):
    numbers = {"zero": np.int64(0), "one": np.int64(1), "count": np.int64(2**27), "first": ints(0)}
    model = parse(
        f"g (int64[1] x) => (int64[1] y) {{ {table} s = Sub(t, x) y = ReduceMax(s) }}", **numbers
    )
    build(model).save(tmp_path / "model.kiln")
    assert (tmp_path / "model.kiln").stat().st_size < 20_000
    highest = 2**27 - 1 if "Range" in table else -7
    assert tk.load(tmp_path / "model.kiln")(ints(5)).tolist() == [highest - 5]


@pytest.mark.parametrize(("name", "dtype"), [("int64", np.int64), ("float", np.float32)])
def test_a_step_of_zero_in_a_call_is_named(name, dtype, backend):
    model = parse(
        f"g ({name} a, {name} b, {name} step) => ({name}[] y) {{ y = Range(a, b, step) }}"
    )
    ends = {"a": np.array(2, dtype), "b": np.array(9, dtype)}
    engine = compare(model, ends | {"step": np.array(3, dtype)}, backend=backend)
    for last in (2, 9):
        with pytest.raises(tk.InputError, match="the step of Range not to be 0"):
            engine(ends["a"], np.array(last, dtype), np.array(0, dtype))


@pytest.mark.parametrize("node", ["ArgMax", "ArgMin", "Hardmax"])
def test_memory_follows_the_actual_sizes_and_not_their_limits(node, backend, tmp_path):
    model = parse(f"g (float[2, h, w] x) => () {{ f = Flatten(x) y = {node}<axis=1>(f) }}")
    model.graph.output.add(name="y")
    engine = compare(model, {"x": normal(2, 5, 7)}, {"x": normal(2, 90, 70)}, backend=backend)
    engine.save(tmp_path / "model.kiln")
    assert (tmp_path / "model.kiln").stat().st_size < 20_000
    assert engine.plan.activation_bytes < 5_000_000


def test_sequences_inside_a_model():
    model = parse(
        """g (float[3, n] x) => (float[] y) {
          rows = SplitToSequence<keepdims=0>(x)
          count = SequenceLength(rows)
          none = SequenceEmpty()
          all = Loop(count, "", none)
          <body = b (int64 i, bool c, seq(float[]) s) => (bool d, seq(float[]) t) {
            d = Identity(c) row = SequenceAt(rows, i) t = SequenceInsert(s, row, zero) }>
          some = SequenceErase(all)
          squares = SequenceMap(some) <body = m (float[] a) => (float[] b) { b = Mul(a, a) }>
          y = ConcatFromSequence<axis=1, new_axis=1>(squares) }""",
        zero=np.int64(0),
    )
    compare(model, *xs((3, 1), (3, 4)))


FUNCTIONS = """g (float[2, 3, 4] x) => (float[] y) {
  a = local.Outer<slope=0.5>(x) y = local.Inner(a, x) }
<domain: "local", opset_import: ["" : 18, "local" : 1]>
Outer <slope> (p) => (q) { r = local.Inner<alpha: float = @slope>(p, p) q = Softmax(r) }
<domain: "local", opset_import: ["" : 18]>
Inner <alpha: float = 0.25> (p, s) => (q) {
  r = LeakyRelu<alpha: float = @alpha>(p) t = Sub(r, s) q = LeakyRelu<alpha: float = @alpha>(t) }"""


def test_functions_nest_and_take_attributes(capfd):
    compare(parse(FUNCTIONS, domains=["local"]), *xs((2, 3, 4)), log_level="verbose")
    record = "Found 'onnx::LeakyRelu' (converter available) in node 'a/r/r'\n<ModelProto>"
    assert record in capfd.readouterr().err


def test_a_function_that_calls_itself_is_refused():
    text = """g (float[2] x) => (float[] y) { y = local.F(x) }
      <domain: "local", opset_import: ["local" : 1]> F (p) => (q) {
        r = local.F(p) q = local.F(r) }"""
    with pytest.raises(tk.FormatError, match="its functions call themselves"):
        build(parse(text, domains=["local"]))


def test_one_error_lists_all_that_is_missing():
    model = parse(
        """g (float[2] x, bool c) => (float[] y) {
          a = Relu<bogus=1>(x)
          b = com.acme.Warp(a)
          d = Gelu(b)
          y = If(c) <then_branch = t () => (float[] e) { e = RandomNormalLike(d) },
                     else_branch = f () => (float[] h) { h = Multinomial(d) }> }""",
        domains=["com.acme"],
    )
    with pytest.raises(tk.UnsupportedError) as caught:
        build(model)
    for part in (
        "onnx::Relu at node 'a'\n    its attribute 'bogus' is not supported",
        "com.acme::Warp at node 'b'",
        "onnx::Gelu at node 'd'",
        "opset>=20",
        "onnx::RandomNormalLike at node 'e'",
        "onnx::Multinomial at node 'h'",
    ):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x, nothing)", "no node, input or initializer gives the value 'nothing'"),
        ("a = Relu(y) y = Relu(a)", "its nodes form a cycle"),
        ("y = Relu(x) y = Tanh(x)", "two nodes make the value 'y'"),
        ("y = Add(x)", "its input 1 is missing"),
        ("y = Softmax<axis=2>(x)", "axis 2 is out of range"),
        ('y = Softmax<axis="last">(x)', "its attribute 'axis' must be an integer"),
        ("i = Constant<value_ints=[0, 7]>() y = Gather(i, i)", "the index 7 is out of range"),
        ("y = MatMul(x, x)", "the sizes 2 and 3 to be equal"),
    ],
)
def test_invalid_graphs(nodes, message):
    with pytest.raises(tk.FormatError, match=message):
        build(parse(f"g (float[2, 3] x) => (float[] y) {{ {nodes} }}"))


def test_ports_and_node_order():
    model = parse(
        """g (float[2] x, float[2] w, float[1] unused)
        => (float[2] y, float[2] x, float[2] w, float[2] y) {
          y = Mul(a, w) dead = com.acme.Warp(x) a = Relu(x) }""",
        domains=["com.acme"],
        w=floats(2, 3),
    )
    engine = build(model)
    assert [port.name for port in engine.inputs] == ["x", "unused"]
    assert [y.tolist() for y in engine(floats(-1, 2), floats(0))] == [
        [0, 6],
        [-1, 2],
        [2, 3],
        [0, 6],
    ]
    cut = build(model, outputs=["a"], output_names=["features"])
    assert cut.run({"x": floats(-1, 2)})["features"].tolist() == [0, 2]
    assert len(build(model, outputs=["a"], shapes={"unused": "1"}).inputs) == 2


def test_a_half_model_keeps_its_types(backend):
    half = np.float16
    model = parse(
        """g (float16[n, 8] x, int64[n] i) => (float16[] y, float[] mean) {
          rows = Gather(w, i) sum = Add(x, rows) product = MatMul(sum, w)
          normed, mean = LayerNormalization(product, s) y = Softmax(normed) }""",
        w=normal(8, 8, dtype=half), s=normal(8, dtype=half),
    )  # fmt: skip
    compare(
        model, {"x": normal(5, 8, dtype=half), "i": integers(0, 8, 5)}, backend=backend, bound=5e-3
    )


def test_a_users_converter_takes_a_custom_domain():
    @tk.converter("com.example.graphs::Shift")
    def shift(graph, x, by):
        return graph.add(x, by)

    text = "g (float[2] x) => (float[] y) { y = com.example.graphs.Shift<by=1.5>(x) }"
    assert build(parse(text, domains=["com.example.graphs"]))(floats(1, 2)).tolist() == [2.5, 3.5]
