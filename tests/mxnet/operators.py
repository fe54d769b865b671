"""Cases for every converter, beyond the grid. Attributes are left out to test their defaults."""

from itertools import product

from oracle import Case, mx

sym, contrib, internal = mx.sym, mx.sym.contrib, mx.sym._internal
x, y, z = map(sym.var, "xyz")
IMAGE, CUBE = (2, 4, 5, 6), (2, 3, 4)
ANY_IMAGE = {"x": "1..4,4,4..9,4..11"}
ANY_CUBE = {"x": "1..5,3,2..6"}


def case(name, symbols, *inputs, ranges=None, stand_in=None):
    """An input is a shape, or how to draw it and a shape."""
    recipes = [each if isinstance(each[0], str) else ("normal", each) for each in inputs]
    symbol = sym.Group(symbols) if isinstance(symbols, list) else symbols
    return Case(name, symbol, dict(zip("xyz", recipes, strict=False)), ranges, stand_in)


def windows():
    conv, deconv, pool = sym.Convolution, sym.Deconvolution, sym.Pooling
    wide = {
        "kernel": (3, 2),
        "num_filter": 4,
        "num_group": 2,
        "stride": (2, 3),
        "pad": (1, 0),
        "name": "c",
    }
    yield case("conv-groups", conv(x, dilate=(1, 2), **wide), IMAGE, ranges=ANY_IMAGE)
    yield case("conv-1d", conv(x, kernel=3, num_filter=2, pad=2, name="c"), CUBE)
    yield case("conv-3d", conv(x, kernel=(2, 1, 3), num_filter=2, name="c"), (1, 2, 3, 2, 4))
    yield case("conv-v1", sym.Convolution_v1(x, kernel=(3, 3), num_filter=2, name="c"), IMAGE)
    small = (1, 4, 3, 2)
    yield case("deconv-adj", deconv(x, adj=(1, 2), **wide), small, ranges={"x": "1..2,4,2..5,2..5"})
    yield case("deconv-target", deconv(x, target_shape=(4, 3), **wide), small)
    # MXNet's plain CPU kernel errs where stride and dilation meet, so the holes are spelled out.
    weight = sym.var("c_weight", shape=(4, 2, 3, 2))
    holed = sym.stack(weight, weight * 0, axis=3).reshape((0, 0, 6, 0)).slice_axis(2, 0, 5)
    stand_in = deconv(x, holed, no_bias=False, **{**wide, "kernel": (5, 2)})
    dilated = deconv(x, dilate=(2, 1), no_bias=False, **wide)
    yield case("deconv-dilated", dilated, small, stand_in=stand_in)
    yield case("deconv-1d", deconv(x, kernel=3, stride=2, num_filter=2, name="c"), CUBE)
    bent = {"kernel": (3, 3), "num_filter": 2, "num_deformable_group": 2, "name": "c"}
    offsets, mask = ("quarters", (2, 36, 3, 4)), (2, 18, 3, 4)
    yield case("conv-deformable", contrib.DeformableConvolution(x, y, **bent), IMAGE, offsets)
    modulated = contrib.ModulatedDeformableConvolution(x, y, z, **bent)
    yield case("conv-modulated", modulated, IMAGE, offsets, mask)

    yield case("pool-defaults", pool(x, kernel=(2, 3)), IMAGE)
    yield case("pool-v1", sym.Pooling_v1(x, kernel=(2, 2), pool_type="avg", pad=(1, 1)), small)
    for kernel, stride, size in [(3, 2, 7), (2, 3, 7), (4, 1, 5), (3, 3, 6)]:
        same = pool(x, kernel=kernel, stride=stride, pad=(0, 0, 0), pooling_convention="same")
        yield case(f"pool-same-{kernel}-{stride}", same, (1, 2, size), ranges={"x": "1,2,4..9"})
    for kind, counts_pad in [("max", True), ("sum", True), ("avg", True), ("avg", False)]:
        full = {"pool_type": kind, "count_include_pad": counts_pad, "pooling_convention": "full"}
        for kernel, stride, pad in [(3, 2, 0), (2, 2, 1), (1, 3, 0), (2, 4, 1)]:
            pooled = pool(x, kernel=(kernel,) * 2, stride=(stride,) * 2, pad=(pad,) * 2, **full)
            pooled = sym.maximum(pooled, -5) if kind == "max" else pooled
            name = f"pool-full-{kind}-{counts_pad}-{kernel}-{stride}-{pad}"
            yield case(name, pooled, (1, 1, 5, 6))
            yield case(f"{name}-ranges", pooled, (1, 1, 7, 8), ranges={"x": "1,1,4..9,4..11"})
    for power in (1, 3):
        pooled = pool(x, kernel=2, pool_type="lp", p_value=power)
        yield case(f"pool-l{power}", pooled, ("integers:-3:4", CUBE))
    cubes = {"kernel": (2, 2, 2), "pool_type": "avg", "pad": (1, 0, 1)}
    yield case("pool-NDHWC", pool(x, layout="NDHWC", **cubes), (1, 2, 3, 3, 2))
    yield case("pool-NWC", pool(x, kernel=2, layout="NWC"), CUBE)
    sizes = [{}, {"output_size": 2}, {"output_size": (3, 4)}]
    pools = [contrib.AdaptiveAvgPooling2D(x, **each) for each in sizes]
    yield case("pool-adaptive", pools, IMAGE, ranges=ANY_IMAGE)


def resampling():
    small, ranges = (1, 2, 3, 4), {"x": "1,2,2..6,2..6"}
    nearest = {"scale": 2, "sample_type": "nearest"}
    yield case("upsample", sym.UpSampling(x, scale=3, sample_type="nearest"), small, ranges=ranges)
    both = [sym.UpSampling(x, y, multi_input_mode=mode, **nearest) for mode in ("concat", "sum")]
    yield case("upsample-two", both, (1, 2, 2, 2), (1, 2, 1, 1))
    for scale in (2, 3):
        smooth = sym.UpSampling(x, scale=scale, sample_type="bilinear", num_filter=2, name="u")
        yield case(f"upsample-bilinear-{scale}", smooth, small)
    resize = contrib.BilinearResize2D
    scales = {"scale_height": 2, "scale_width": 1.5}
    sized = [resize(x, height=5, width=3), resize(x, height=2, width=7, align_corners=False)]
    sized += [resize(x, **scales), resize(x, mode="odd_scale", **scales)]
    modes = ["to_even_down", "to_even_up", "to_odd_down", "to_odd_up"]
    yield case("resize", sized + [resize(x, mode=mode) for mode in modes], small, ranges=ranges)
    halves = {"scale_height": 0.5, "scale_width": 0.5, "align_corners": False}
    single = [resize(x, **halves), resize(x, height=1, width=3, align_corners=False)]
    yield case("resize-to-one", single, small)
    yield case("resize-to-one-ranges", single, small, ranges=ranges)
    yield case("resize-like", resize(x, y, mode="like"), small, (1, 1, 5, 2))
    crops = [sym.Crop(x, y, offset=(1, 2)), sym.Crop(x, h_w=(2, 3), center_crop=True)]
    yield case("Crop", crops, IMAGE, small, ranges={"x": "2,4,5..9,6..9"})
    yield case("sampler", sym.BilinearSampler(x, y), IMAGE, ("uniform:-1.2:1.2", (2, 2, 3, 2)))
    regions = sym.concat(y, z, z + 4.25, dim=1)
    for ratio, aligned in [(-1, False), (2, True)]:
        pooled = contrib.ROIAlign(x, regions, (2, 3), 0.5, sample_ratio=ratio, aligned=aligned)
        images, corners = ("integers:0:2", (6, 1)), ("integers:0:8", (6, 2))
        yield case(f"ROIAlign-{ratio}", pooled, IMAGE, images, corners)


def layers():
    dense = sym.FullyConnected(x, num_hidden=3, name="f")
    yield case("dense-ranges", dense, CUBE, ranges={"x": "1..9,3,4"})
    flags = [{"transpose_a": a, "transpose_b": b} for a, b in product([False, True], repeat=2)]
    yield case("dot", [sym.dot(x, y, **each) for each in flags], (3, 2, 3), (3, 4, 3))
    yield case("dot-vectors", sym.dot(x, y), (5,), (5,))
    products = [sym.batch_dot(x, y, **each) for each in flags]
    products.append(sym.linalg.gemm2(x, y, transpose_b=True, alpha=0.5))
    two_batches = {"x": "1..4,3,3", "y": "1..4,3,3"}
    yield case("batch_dot", products, (2, 3, 3), (2, 3, 3), ranges=two_batches)

    faint = ("uniform:-0.05:0.05", IMAGE)  # So that the default of eps shows.
    yield case("BatchNorm-defaults", sym.BatchNorm(x, name="n"), IMAGE, ranges=ANY_IMAGE)
    yield case("BatchNorm-last", sym.BatchNorm(x, axis=-1, fix_gamma=False, name="n"), CUBE)
    yield case("BatchNorm-matrix", sym.BatchNorm(x, fix_gamma=False, name="n"), (3, 4))
    yield case("BatchNorm-v1", sym.BatchNorm_v1(x, name="n"), IMAGE)
    yield case("BatchNorm-sync", contrib.SyncBatchNorm(x, key="k", name="n"), IMAGE)
    rectified, stand_in = contrib.BatchNormWithReLU(x, name="n"), sym.BatchNorm(x, name="n").relu()
    yield case("BatchNorm-relu", rectified, CUBE, stand_in=stand_in)
    yield case("LayerNorm", [sym.LayerNorm(x, name="n"), sym.LayerNorm(x, axis=1, name="m")], faint)
    yield case("InstanceNorm", sym.InstanceNorm(x, name="n"), faint, ranges=ANY_IMAGE)
    yield case("GroupNorm", sym.GroupNorm(x, num_groups=2, name="n"), faint)
    lengths = [sym.L2Normalization(x, mode=mode) for mode in ("channel", "spatial")]
    yield case("L2Normalization", [sym.L2Normalization(x), *lengths], CUBE, ranges=ANY_CUBE)
    responses = [sym.LRN(x * 30, nsize=3), sym.LRN(x, nsize=5, alpha=0.7, beta=0.5, knorm=1)]
    yield case("LRN", responses, (1, 6, 2, 3))

    kinds = ["leaky", "rrelu", "elu", "selu", "gelu"]
    leaks = [sym.LeakyReLU(x, act_type=kind)[0] for kind in kinds]
    yield case("LeakyReLU", [*leaks, sym.LeakyReLU(x, slope=0.1)], CUBE)
    yield case("prelu", sym.LeakyReLU(x, act_type="prelu", name="p"), (3, 3, 3))
    shared = sym.LeakyReLU(x, sym.var("p_gamma", shape=(1,)), act_type="prelu")
    yield case("prelu-shared", shared, CUBE)
    curves = [sym.hard_sigmoid(x * 2), sym.hard_sigmoid(x, alpha=0.5, beta=0.25), sym.softsign(x)]
    yield case("curves", [*curves, sym.Activation(x * 100, act_type="softrelu")], CUBE)
    yield case("Dropout-never", sym.Dropout(x, p=0, mode="always"), CUBE)


def heads():
    forms = [{}, {"multi_output": True}, {"preserve_shape": True}]
    outputs = [sym.SoftmaxOutput(x, name=f"s{i}", **each) for i, each in enumerate(forms)]
    outputs += [sym.SoftmaxActivation(-x), sym.SoftmaxActivation(-x, mode="channel")]
    yield case("SoftmaxOutput-axes", outputs, CUBE, ranges=ANY_CUBE)
    functions = [sym.softmax, sym.log_softmax, sym.softmin]
    forms = [{}, {"axis": 1, "temperature": 2}]
    yield case("softmax", [f(x, **each) for f, each in product(functions, forms)], CUBE)
    masked = sym.softmax(x, y, use_length=True)
    yield case("softmax-lengths", masked, CUBE, ("integers:0:5", (2, 3), "int32"))
    losses = [sym.LinearRegressionOutput, sym.MAERegressionOutput, sym.LogisticRegressionOutput]
    outputs = [f(x, name=f.__name__) for f in [*losses, sym.SVMOutput]]
    yield case("losses", [*outputs, sym.MakeLoss(x), sym.make_loss(x), sym.BlockGrad(x)], (2, 3))


def arithmetic():
    def each(names, *operands, module=sym, prefix="", suffix=""):
        return [getattr(module, prefix + name + suffix)(*operands) for name in names.split()]

    plain = "abs exp expm1 sin cos sinh cosh tanh erf sigmoid negative arctan arcsinh square cbrt"
    yield case("unary", [*each(plain + " degrees radians", x), contrib.div_sqrt_dim(x)], (2, 5))
    inside = "sqrt log log1p log2 log10 tan arcsin arccos arctanh reciprocal rcbrt"
    yield case("unary-domains", [*each(inside, x), sym.arccosh(x + 2)], ("uniform:0.1:0.9", (7,)))
    steps = "floor ceil trunc round rint logical_not"
    yield case("steps", [*each(steps, x), sym.fix(-x), sym.sign(-x)], ("quarters", (40,)))

    tests = "equal not_equal lesser lesser_equal greater greater_equal"
    tests += " logical_and logical_or logical_xor"
    others = "mod maximum minimum hypot " + tests
    left, right, column = ("quarters", (3, 9)), ("integers:-2:3", (3, 9)), ("integers:-2:3", (3, 1))
    yield case("binary", each(others, x, y, module=internal, prefix="_"), left, right)
    broadcast = each("add sub mul " + others, x, y, prefix="broadcast_")
    ranges = {"x": "1..5,9", "y": "1..5,1"}
    yield case("broadcast", broadcast, left, column, ranges=ranges)
    names = "plus minus rminus mul div rmod " + others
    scalars = [getattr(internal, f"_{name}_scalar")(x, scalar=-1.5) for name in names.split()]
    yield case("scalar", scalars, left)
    powers = [x / y, x**y, sym.broadcast_div(y, x), sym.broadcast_power(y, x), x**2, x**0.5, 2 / x]
    positive = ("uniform:0.5:2", (2, 3))
    yield case("powers", [*powers, internal._rpower_scalar(x, scalar=3)], positive, positive)
    whole = ("integers:-9:10", (12,), "int32"), ("integers:1:5", (12,), "int32")
    yield case("integers", [x + y, x * y, x / y, x % y, x * 2, x > y, abs(x), x.sum()], *whole)
    yield case("float64", sym.sqrt(x * x + 1), ("normal", (4,), "float64"))
    yield case("add_n", sym.add_n(x, y, x), CUBE, CUBE, ranges={**ANY_CUBE, "y": ANY_CUBE["x"]})
    yield case("where", sym.where(x, y, z), ("integers:0:2", CUBE, "int32"), CUBE, CUBE)
    yield case("where-rows", sym.where(x, y, z), ("integers:0:2", (4,)), (4, 4), (4, 4))
    casts = [sym.Cast(x, dtype) for dtype in ("int32", "int64", "int8", "float16", "float64")]
    yield case("Cast", [*casts, sym.amp_cast(-x, "float16")], ("quarters", (9,)))
    mixed = sym.amp_multicast(x, y, num_outputs=2)
    yield case("amp_multicast", mixed, ("normal", (3,), "float16"), (3,))


def reductions():
    forms = [{}, {"axis": 1}, {"axis": (0, -1), "keepdims": True}, {"axis": 1, "exclude": True}]
    for name in ("sum", "mean", "prod", "max", "min"):
        results = [getattr(sym, name)(x, **each) for each in forms]
        yield case(name, results, ("uniform:0.7:1.3", CUBE), ranges=ANY_CUBE)
    yield case("nansum", [sym.nansum(x.sqrt(), axis=1), sym.nanprod(x.sqrt(), axis=0)], CUBE)
    yield case("norm", [sym.norm(x), sym.norm(x, ord=1, axis=1, keepdims=True)], CUBE)
    forms = [{"axis": 1}, {"axis": -1, "keepdims": True}]
    places = [f(x, **each) for f, each in product([sym.argmax, sym.argmin], forms)]
    yield case("argmax", places, ("integers:0:3", CUBE), ranges=ANY_CUBE)
    yield case("argmax_channel", sym.argmax_channel(x), (3, 5))
    kinds = ["indices", "value", "both", "mask"]
    tops = [sym.topk(x, k=2, axis=1, ret_typ=kind) for kind in kinds]
    tops += [sym.topk(x), sym.topk(x, k=3, axis=None, is_ascend=True, dtype="int32")]
    yield case("topk", tops, ("distinct", CUBE), ranges=ANY_CUBE)
    orders = [f(x, **each) for f in (sym.sort, sym.argsort) for each in ({}, {"is_ascend": False})]
    yield case("sort", orders, ("distinct", CUBE))
    yield case("cumsum", [sym.cumsum(x), sym.cumsum(x, axis=1)], CUBE)


def views():
    shapes = [(0, -1), (-1, 0), (-2,), (0, -3), (-3, -2), (-4, 1, -1, -2), (0, 0, -4, -1, 2)]
    results = [x.reshape(shape) for shape in [*shapes, (-1,), (-1, 1, 0), (4, -1)]]
    results += [x.reshape((-1, 0), reverse=True), x.reshape((0, -3), reverse=True)]
    yield case("Reshape", results, CUBE, ranges={"x": "1..5,3,2..8/2"})
    old = [
        sym.Reshape(x, target_shape=(3, 0)),
        sym.Reshape(x, target_shape=(9, 0, 2), keep_highest=1),
    ]
    yield case("Reshape-old", old, CUBE)
    part = {"lhs_begin": -2, "lhs_end": None, "rhs_begin": 1, "rhs_end": None}
    yield case(
        "reshape_like", [sym.reshape_like(x, y), sym.reshape_like(x, y, **part)], CUBE, (2, 6, 2)
    )
    moves = [x.transpose(), x.transpose((1, 0, 2)), sym.SwapAxis(x), x.swapaxes(1, 2)]
    moves += [x.expand_dims(-1), x.flip(1), sym.reverse(x, (0, 2))]
    moves.append(x.slice_axis(1, 0, 1).squeeze(1))
    yield case("moves", moves, CUBE, ranges=ANY_CUBE)
    yield case("squeeze", [x.squeeze(), x.sum(keepdims=True).squeeze()], (1, 3, 1, 2))
    stretched = [x.broadcast_to((2, 0, 4)), x.broadcast_axes((0, 2), (3, 2)), x.broadcast_like(y)]
    stretched.append(sym.broadcast_like(x, y, lhs_axes=(0,), rhs_axes=(2,)))
    yield case("stretch", stretched, (1, 3, 1), CUBE)
    copies = [
        x.tile((2,)),
        x.tile((2, 1, 3)),
        x.repeat(2),
        x.repeat(3, axis=0),
        x.repeat(2, axis=-1),
    ]
    yield case("copies", copies, (2, 3), ranges={"x": "1..4,2..4"})
    blocks = [x.depth_to_space(2), x.space_to_depth(2)]
    yield case("blocks", blocks, (1, 8, 2, 4), ranges={"x": "1,8,2..6/2,2..6/2"})


def slices():
    cuts = [x.slice((0, 1), (None, -1)), x.slice((None, None, -3), (1, None, None), (1, 2, 2))]
    cuts += [x.slice((None, 2, None), (None, 0, None), (-1, -1, -2)), x.slice((0,), (9,))]
    cuts += [x.slice_axis(-1, -2, None), x.slice_axis(1, 0, -1)]
    yield case("slice", cuts, CUBE, ranges=ANY_CUBE)
    likes = [x.slice_like(y), x.slice_like(y, axes=(-1,)), x.slice_like(y, axes=(0, 1))]
    yield case("slice_like", likes, CUBE, (1, 2, 3), ranges={"y": "1..2,1..3,1..4"})
    pieces = [x.split(3), x.split(3, squeeze_axis=True), x.split(2, axis=-1)]
    pieces += [sym.split_v2(x, (1, 3), axis=2), sym.split_v2(x, 3, axis=1, squeeze_axis=True)]
    yield case("split", pieces, CUBE, ranges={"x": "1..5,3,4..8"})
    joins = [
        sym.Concat(x, y),
        sym.Concat(x, y, x, dim=-1),
        sym.stack(x, y),
        sym.stack(x, y, axis=-1),
    ]
    yield case("join", joins, CUBE, CUBE, ranges={**ANY_CUBE, "y": ANY_CUBE["x"]})
    batches = {"x": "1..4,3", "y": "1..4,3"}
    yield case("Concat-batches", sym.Concat(x, y, dim=0), (2, 3), (3, 3), ranges=batches)
    widths = (0, 0, 0, 0, 1, 2, 2, 0)
    pads = [sym.Pad(x, mode, widths) for mode in ("constant", "edge", "reflect")]
    pads.append(sym.Pad(x, "constant", widths, constant_value=1.5))
    yield case("Pad", pads, (1, 2, 3, 4), ranges={"x": "1,2,3..6,3..6"})


def indexing():
    beyond = ("integers:-5:8", (2, 3))
    takes = [sym.take(x, y), sym.take(x, y, axis=-1, mode="wrap"), sym.take(x, y, axis=1)]
    yield case("take", takes, CUBE, beyond, ranges=ANY_CUBE)
    picks = [sym.pick(x, y), sym.pick(x, y, axis=2, keepdims=True, mode="wrap")]
    yield case("pick", picks, CUBE, beyond)
    yield case("batch_take", sym.batch_take(x, y), (4, 3), ("integers:0:3", (4,), "int32"))
    table = sym.Embedding(x, input_dim=5, output_dim=3, name="e")
    yield case("Embedding", table, beyond, ranges={"x": "1..4,1..9"})
    yield case("Embedding-int32", table, (*beyond, "int32"))
    sparse = contrib.SparseEmbedding(x, input_dim=5, output_dim=3, name="e")
    yield case("Embedding-sparse", sparse, ("integers:0:5", (4,)), stand_in=table)
    large = sym.Embedding(x * 3 + 1, input_dim=6002, output_dim=1, name="e")
    yield case("Embedding-beyond-half", large, ("integers:1000:2000", (16,)))
    hot = [x.one_hot(4), x.one_hot(3, on_value=5, off_value=-1, dtype="int32")]
    yield case("one_hot", hot, beyond)
    yield case("gather_nd", sym.gather_nd(x, y), CUBE, ("integers:0:2", (2, 5)))
    functions = [sym.SequenceMask, sym.SequenceLast, sym.SequenceReverse]
    lengths = ("integers:1:4", (4,))
    timed = [f(x, y, use_sequence_length=True) for f in functions] + [f(x) for f in functions]
    yield case("sequences", timed, (4, 4, 2), lengths, ranges={"x": "3..6,1..4,2", "y": "1..4"})
    by_batch = {"use_sequence_length": True, "axis": 1}
    timed = [sym.SequenceMask(x, y, value=-1, **by_batch), sym.SequenceLast(x, y, **by_batch)]
    yield case("sequences-by-batch", timed, (4, 3, 2), lengths)


def creation():
    made = [sym.zeros((2, 1)), sym.ones((3,), dtype="int32"), sym.full((2,), 2.5), sym.arange(4)]
    made += [sym.arange(1, 3.2, 0.5, repeat=2), x.zeros_like(), x.ones_like()]
    made += [contrib.arange_like(x), contrib.arange_like(x, start=1, step=2, axis=-1)]
    yield case("creation", [*made, x.shape_array(), x.size_array()], CUBE, ranges=ANY_CUBE)


def recurrent():
    steps, ranges = (3, 2, 4), {"x": "1..9,1..4,4"}
    for mode, both_ways in product(["lstm", "gru", "rnn_tanh", "rnn_relu"], [False, True]):
        states = [y, z] if mode == "lstm" else [y]
        sizes = {
            "state_size": 3,
            "num_layers": 2,
            "bidirectional": both_ways,
            "mode": mode,
            "p": 0.5,
        }
        layer = sym.RNN(x, sym.var("w"), *states, state_outputs=True, **sizes)
        state = (4 if both_ways else 2, 2, 3)
        yield case(f"RNN-{mode}-{both_ways}", layer, steps, *[state] * len(states))
    projected = {
        "state_size": 5,
        "projection_size": 2,
        "num_layers": 2,
        "mode": "lstm",
        "bidirectional": True,
    }
    layer = sym.RNN(x, sym.var("w"), y, z, state_outputs=True, **projected)
    yield case("RNN-projection", layer, steps, (4, 2, 2), (4, 2, 5))
    for name in ("LSTM", "GRU"):
        block = getattr(mx.gluon.rnn, name)(
            3, 2, "NTC", bidirectional=True, input_size=4, prefix="r_"
        )
        yield case(f"RNN-gluon-{name}", block(x), steps, ranges=ranges)
    for cell in (mx.rnn.LSTMCell(3), mx.rnn.GRUCell(3), mx.rnn.FusedRNNCell(3)):
        outputs, _ = cell.unroll(2, x, merge_outputs=True)
        yield case(f"RNN-{type(cell).__name__}", outputs, steps, ranges={"x": "1..5,2,4"})


def detection():
    forms = {
        "defaults": {},
        "classes": {"id_index": 0, "overlap_thresh": 0.3, "valid_thresh": 0.2},
        "background": {
            "id_index": 0,
            "background_id": 1,
            "force_suppress": True,
            "overlap_thresh": 0.6,
        },
        "topk": {"id_index": 0, "topk": 7, "overlap_thresh": 0.3},
        "centres": {"in_format": "center", "out_format": "center"},
        "from-centres": {"in_format": "center"},
        "to-centres": {"out_format": "center"},
    }
    rows = ("detections", (2, 12, 6))
    for name, form in forms.items():
        yield case(
            f"box_nms-{name}", contrib.box_nms(x, **form), rows, ranges={"x": "1..3,2..20,6"}
        )
    yield case("box_nms-matrix", contrib.box_nms(x), ("detections", (9, 6)))
    deviations = {"std0": 0.1, "std1": 0.3, "std2": 0.2, "std3": 0.4}
    decoded = [
        contrib.box_decode(x, y),
        contrib.box_decode(x, y, clip=0.1, format="corner", **deviations),
    ]
    yield case("box_decode", decoded, (2, 3, 4), ("uniform:0:1", (1, 3, 4)))
    placed = {"steps": (0.2, 0.3), "offsets": (0.25, 0.75), "clip": True}
    anchors = [
        contrib.MultiBoxPrior(x),
        contrib.MultiBoxPrior(x, (0.5, 0.2), (1.5, 2, 0.5), **placed),
    ]
    yield case("MultiBoxPrior", anchors, (1, 1, 2, 3), ranges={"x": "1,1,1..4,1..4"})


def operator_cases():
    families = [windows, resampling, layers, heads, arithmetic, reductions, views, slices]
    families += [indexing, creation, recurrent, detection]
    return [each for family in families for each in family()]
