"""What ONNX's own suite does not reach: old opsets, and attributes in combination."""

import itertools
import re

import numpy as np
import pytest
from onnx.helper import np_dtype_to_tensor_dtype
from onnx_models import (
    build,
    compare,
    floats,
    integers,
    ints,
    normal,
    one_node,
    oracle,
    reference_oracle,
)
from onnx_suite import BACKEND_PARAMETERS

IMAGE = normal(2, 4, 7, 6)
CUBE = normal(3, 4, 5)
BYTES = integers(0, 256, 2, 4, 7, 6, dtype=np.uint8)
SPECIAL = floats(0, -0.0, 1, -2.5, 1e-40, 90, -90, np.inf, -np.inf, np.nan)
STATISTICS = {"s": normal(4), "b": normal(4) * 2, "m": normal(4) / 2, "v": normal(4) ** 2 + 0.5}


#: Where ONNX Runtime 1.24 departs from the specification, ONNX's reference is the oracle.
RUNTIME_DEPARTS = [
    r"AveragePool.*(pads|SAME).*count_include_pad=1.* at 19",  # It miscounts uneven padding.
    r"half_pixel_symmetric.*round_prefer_ceil.>.x, .., s",  # It rounds a tie away.
    r"Cast<to=19, saturate=0>",  # It overflows to NaN.
    r"QLinearConv",  # Without VNNI, its sums saturate at 16 bits.
]


def case(text, opsets, x, **others):
    """The arrays with capital names are inputs, as `x` is, and the rest are initializers."""
    inputs = {"x": x, **{name: np.asarray(a) for name, a in others.items() if name.isupper()}}
    weights = {name: array for name, array in others.items() if name.islower()}
    return [(text, opset, inputs, weights) for opset in opsets]


def old_forms():
    for name in ("Softmax", "LogSoftmax", "Hardmax"):
        yield case(f"y = {name}(x)", (7, 11, 12, 13), CUBE)
        yield case(f"y = {name}<axis=0>(x)", (7, 13), CUBE)
    for name in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSumExp", "SumSquare"):
        yield case(f"y = Reduce{name}<axes=[2, 0], keepdims=0>(x)", (7, 11, 12), CUBE)
        yield case(f"y = Reduce{name}(x)", (7, 17, 18), CUBE)
    yield case("y = Squeeze<axes=[1]>(x)", (7, 11), normal(3, 1, 1))
    yield case("y = Squeeze(x)", (7, 13), normal(1, 3, 1))
    yield case("y = Unsqueeze<axes=[3, 0]>(x)", (7, 12), CUBE)
    yield case("y = Slice<starts=[1, -3], ends=[99, -1], axes=[0, 2]>(x)", (7, 9), CUBE)
    yield case("y = Slice<starts=[1], ends=[2]>(x)", (9,), CUBE)
    yield case("y, z = Split<axis=2, split=[2, 3]>(x)", (7, 11), CUBE)
    yield case("y, z = Split<axis=1>(x)", (7, 13), CUBE)
    yield case("y = Clip<min=-0.5>(x)", (7, 10), CUBE)
    yield case("y = Clip<min=-0.5, max=0.25>(x)", (7,), CUBE)
    yield case('y = Clip(x, "", high)', (11,), CUBE, high=np.float32(0.5))
    yield case("y, i = TopK<k=2, axis=1>(x)", (7, 9), CUBE)
    yield case("y, i = TopK(x, k)", (10, 11), CUBE, k=ints(3))
    yield case("y = Dropout<ratio=0.3>(x)", (7, 10), CUBE)
    yield case("y = Pad<pads=[0, 1, 2, 1, 0, -1], value=1.5>(x)", (7, 10), CUBE)
    yield case(
        "y = Scatter<axis=1>(x, i, u)",
        (9, 10),
        CUBE,
        i=ints(3, 1).reshape(1, 2, 1),
        u=normal(1, 2, 1),
    )
    yield case(
        "y = BatchNormalization<epsilon=0.01>(x, s, b, m, v)", (7, 9, 15), IMAGE, **STATISTICS
    )
    each = {name: normal(4, 5) ** 2 + i for i, name in enumerate("sbmv")}
    yield case("y = BatchNormalization<spatial=0>(x, s, b, m, v)", (7,), CUBE, **each)
    yield case(
        "y = GroupNormalization<num_groups=2>(x, s, b)", (21,), IMAGE, s=normal(4), b=normal(4)
    )
    yield case("y = PRelu(x, s)", (7, 16), IMAGE, s=normal(4, 1, 1))
    yield case(
        "y = Gemm<transA=1, alpha=0.5, beta=2.0>(x, w, c)",
        (7, 11),
        normal(3, 2),
        w=normal(3, 4),
        c=normal(2, 1),
    )
    yield case(
        "y = OneHot<axis=1>(x, d, v)", (9, 11), integers(0, 5, 2, 3), d=ints(4), v=floats(-1, 2)
    )
    for mode in ("nearest", "linear"):
        yield case(f'y = Upsample<mode="{mode}", scales=[1.0, 1.0, 2.0, 1.5]>(x)', (7,), IMAGE)
        yield case(f'y = Upsample<mode="{mode}">(x, s)', (9,), IMAGE, s=floats(1, 1, 3, 1.7))
        yield case(f'y = Resize<mode="{mode}">(x, s)', (10,), IMAGE, s=floats(1, 1, 0.6, 2.4))
    boxes = {"R": floats(0, 0, 4, 5, 1.5, 2, 2, 9).reshape(2, 4), "I": ints(1, 0)}
    yield case("y = RoiAlign<output_height=2, output_width=3>(x, R, I)", (10, 16), IMAGE, **boxes)


def windows():
    paddings = [
        "pads=[0, 1, 2, 1]",
        *(f'auto_pad="{m}"' for m in ("SAME_UPPER", "SAME_LOWER", "VALID")),
    ]
    for padding, stride in itertools.product(paddings, (1, 2, 3)):
        how = f"{padding}, strides=[{stride}, 2]"
        yield case(
            f"y = Conv<{how}, group=2>(x, w, b)", (11,), IMAGE, w=normal(6, 2, 3, 2), b=normal(6)
        )
        yield case(f"y = ConvTranspose<{how}, group=2>(x, w)", (11,), IMAGE, w=normal(4, 3, 3, 4))
        how += ", kernel_shape=[3, 2]"
        yield case(f"y, i = MaxPool<{how}, storage_order={stride % 2}>(x)", (12,), IMAGE)
        yield case(f"y = LpPool<{how}, p=3>(x)", (18,), IMAGE)
        for counts in (0, 1):
            yield case(f"y = AveragePool<{how}, count_include_pad={counts}>(x)", (7, 19), IMAGE)
    last = "kernel_shape=[3, 2], strides=[3, 4], pads=[1, 1, 0, 1], ceil_mode=1"
    yield case(f"y = MaxPool<{last}>(x)", (12,), BYTES)
    yield case(f"y = AveragePool<{last}, count_include_pad=1>(x)", (19,), IMAGE)
    how = "strides=[2, 3], dilations=[2, 1], output_padding=[1, 2]"
    yield case(f"y = ConvTranspose<{how}>(x, w)", (11,), IMAGE, w=normal(4, 2, 2, 3))
    yield case(
        "y = ConvTranspose<strides=[2, 2], output_shape=[14, 10]>(x, w)",
        (11,),
        IMAGE,
        w=normal(4, 1, 3, 3),
    )
    yield case("y = LRN<size=3, alpha=0.5, bias=2.0>(x)", (13,), IMAGE)
    yield case("y = GlobalLpPool<p=3>(x)", (7,), IMAGE)


def resizes():
    frames = (
        "half_pixel",
        "pytorch_half_pixel",
        "asymmetric",
        "align_corners",
        "half_pixel_symmetric",
    )
    roundings = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    filters = [
        'mode="linear"',
        'mode="cubic"',
        'mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5',
    ]
    for frame, how in itertools.product(
        frames, filters + [f'nearest_mode="{r}"' for r in roundings]
    ):
        node = f'y = Resize<coordinate_transformation_mode="{frame}", {how}>'
        yield case(f'{node}(x, "", "", s)', (19,), IMAGE, s=ints(2, 4, 12, 4))
        # With scales, ONNX Runtime aligns corners otherwise than ONNX's suite wants.
        if frame != "align_corners":
            yield case(f'{node}(x, "", s)', (19,), IMAGE[:1, :1], s=floats(1, 1, 0.6, 2.5))
    yield case("y = Resize(x, e, e, s)", (11,), BYTES, e=floats(), s=ints(2, 4, 3, 9))


def movement():
    edges = (-(2**63), -9, -2, 0, 1, 4, 2**63 - 2)
    for step, start in itertools.product((-2, -1, 1, 3), edges):
        bounds = {
            "s": ints(start, 1, -1),
            "e": ints(2, start, -start // 2),
            "a": ints(-1, 1, 0),
            "t": ints(step, step, -step),
        }
        yield case("y = Slice(x, s, e, a, t)", (13,), CUBE, **bounds)
        yield case(
            "y = Slice(x, S, E, A, T)", (13,), CUBE, **{k.upper(): v for k, v in bounds.items()}
        )
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield case(f'y = Pad<mode="{mode}">(x, p)', (19,), CUBE, p=ints(1, 0, 3, 2, 1, 0))
        yield case(f'y = Pad<mode="{mode}">(x, P)', (19,), CUBE, P=ints(0, 1, -1, 0, -1, 2))
    yield case("y = Pad(x, p, v)", (13,), ints(1, 2), p=ints(1, 1), v=np.int64(2**62 + 1))
    yield case("y = Gather<axis=1>(x, i)", (13,), CUBE, i=ints(-1).reshape(1, 1))
    yield case("y = GatherND<batch_dims=1>(x, I)", (13,), CUBE, I=integers(-4, 4, 3, 2, 2))
    yield case("y = Tile(x, r)", (7,), CUBE, r=ints(2, 1, 3))
    yield case("y = Reshape(x, s)", (7,), CUBE, s=ints(0, -1, 2))


def numbers():
    for name in ("Sign", "Softplus", "Elu", "Selu", "Round", "HardSigmoid", "Shrink"):
        yield case(f"y = {name}(x)", (18,), SPECIAL if name != "Shrink" else SPECIAL[:-1])
    yield case("y = Pow(x, E)", (15,), ints(3, -3, 2, 1, -1, 0, 7), E=ints(30, 5, -1, -4, -3, 0, 2))
    yield case("y = Div(x, D)", (14,), ints(7, -7, 7, -7), D=ints(2, 2, -2, -2))
    yield case("y = ReduceMean<axes=[0]>(x)", (13,), integers(-9, 9, 3, 5, dtype=np.int32))
    yield case("y = Det(x)", (11,), normal(2, 5, 5))
    yield case("y = Det(x)", (11,), floats(0, 1, 2, 0, 3, 4, 0, 5, 6).reshape(3, 3))
    yield case("y = Cast<to=9>(x)", (13,), SPECIAL)
    wide = normal(400) * np.logspace(-6, 6, 400, dtype=np.float32)
    for element, saturates in itertools.product((17, 18, 19, 20), (0, 1)):
        yield case(
            f"n = Cast<to={element}, saturate={saturates}>(x) y = Cast<to=1>(n)", (19,), wide
        )


def quantized():
    signed = integers(-128, 128, 3, 4, 2, 2, dtype=np.int8)
    scales = {
        "xs": np.float32(0.03),
        "xz": np.uint8(120),
        "ys": np.float32(2.0),
        "yz": np.uint8(100),
    }
    by_filter = {"w": signed, "ws": floats(0.02, 0.01, 0.04), "wz": np.zeros(3, np.int8)}
    node = "y = QLinearConv<pads=[1, 0, 1, 0]>(x, xs, xz, w, ws, wz, ys, yz, b)"
    yield case(node, (10,), BYTES, **scales, **by_filter, b=ints(500, -900, 7).astype(np.int32))
    by_column = {
        "w": integers(0, 256, 6, 3, dtype=np.uint8),
        "wz": np.array([3, 200, 90], np.uint8),
    }
    yield case("y = MatMulInteger(x, w, xz, wz)", (10,), BYTES, xz=np.uint8(9), **by_column)
    yield case("y, s, z = DynamicQuantizeLinear(x)", (11,), IMAGE)
    yield case("y, s, z = DynamicQuantizeLinear(x)", (11,), IMAGE * 0)
    ties = np.arange(-6, 6, dtype=np.float32).reshape(3, 4) + 0.5
    yield case(
        "y = QuantizeLinear<axis=0>(x, s, z)",
        (13,),
        ties,
        s=floats(1, 1, 0.01),
        z=np.array([1, 2, -3], np.int8),
    )
    for element in (21, 22):
        text = f"q = QuantizeLinear<block_size=3, output_dtype={element}>(x, s)"
        text += " y = DequantizeLinear<block_size=3>(q, s)"
        yield case(text, (21,), normal(2, 8) * 4, s=normal(2, 3) ** 2 + 0.1)


def recurrent():
    for (name, gates), direction in itertools.product(
        (("RNN", 1), ("GRU", 3), ("LSTM", 4)), ("forward", "reverse", "bidirectional")
    ):
        n = 2 if direction == "bidirectional" else 1
        given = {
            "w": normal(n, gates * 2, 5),
            "r": normal(n, gates * 2, 2),
            "b": normal(n, gates * 4),
        }
        given |= {"L": ints(3, 1, 2, 3).astype(np.int32), "H": normal(n, 4, 2)}
        how = f'hidden_size=2, direction="{direction}"'
        for extra in (
            "",
            ", clip=0.7",
            *({"GRU": [", linear_before_reset=1"], "LSTM": [", input_forget=1"]}.get(name, [])),
        ):
            yield case(f"y, h = {name}<{how}{extra}>(x, w, r, b, L, H)", (7,), CUBE, **given)
    given |= {"C": normal(2, 4, 2) / 2, "p": normal(2, 6)}
    how += ', activations=["HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "ScaledTanh", "Relu"]'
    how += ", activation_alpha=[0.3, 0.1, 1.5], activation_beta=[0.4, 0.7]"
    yield case(f"y, h, c = LSTM<{how}>(x, w, r, b, L, H, C, p)", (14,), CUBE, **given)


@pytest.mark.parametrize("backend", BACKEND_PARAMETERS)
@pytest.mark.parametrize(
    "family", [old_forms, windows, resizes, movement, numbers, quantized, recurrent]
)
def test_agrees_with_onnx_runtime(family, backend, subtests):
    for text, opset, inputs, weights in itertools.chain.from_iterable(family()):
        departs = any(re.search(each, f"{text} at {opset}") for each in RUNTIME_DEPARTS)
        with subtests.test(text, opset=opset):
            model = one_node(text, opset, inputs, weights)
            compare(model, inputs, backend=backend, oracle=reference_oracle if departs else oracle)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_bit_cast_agrees_with_numpy(dtype):
    whole = np.dtype(f"i{np.dtype(dtype).itemsize}")
    patterns = np.frombuffer(np.random.default_rng(0).bytes(4000), whole)
    info = np.finfo(dtype)
    edges = np.array(
        [0, -0.0, np.inf, -np.inf, info.max, info.tiny, info.smallest_subnormal, 1 - info.epsneg],
        dtype,
    )
    values = np.concatenate([patterns.view(dtype), edges])
    values = values[~np.isnan(values)]
    for x, to in ((values, whole), (values.view(whole), np.dtype(dtype))):
        model = one_node(f"y = BitCast<to={np_dtype_to_tensor_dtype(to)}>(x)", 26, {"x": x}, {})
        assert build(model)(x).tobytes() == x.tobytes()
