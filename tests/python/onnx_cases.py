"""The table of ONNX's operators: old opsets, attributes in combination and awkward shapes."""

# ruff: noqa: E501

import dataclasses
import itertools
import re
from collections.abc import Sequence

import numpy as np
from onnx_models import floats, integers, ints, normal, one_node, oracle, reference_oracle

import tensorkiln as tk

#: They give back their input, or what is known when the engine is built.
_VANISHING = """Identity Dropout Constant Shape Size EyeLike Optional OptionalGetElement
    OptionalHasElement SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert
    SequenceLength SequenceMap"""
VANISHING = [f"onnx::{name}" for name in _VANISHING.split()]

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
    r"BitCast|CumProd|DeformConv|TensorScatter",  # It lacks them.
]


#: They store floats and then round them to integers, which a half precision moves by a step.
ONLY_IN_FP32 = {
    "onnx::DynamicQuantizeLinear",
    *(f"com.microsoft::QLinear{name}" for name in ("Concat", "AveragePool", "Softmax")),
}


@dataclasses.dataclass(frozen=True)
class Row:
    text: str
    opset: int
    inputs: dict
    weights: dict
    may_vanish: Sequence[str] = ()

    def __str__(self):
        return f"{self.text} at {self.opset}"

    @property
    def operators(self):
        names = re.findall(r"= ([\w.]*?)\.?([A-Z]\w+)[<(]", self.text)
        return sorted({f"{domain or 'onnx'}::{name}" for domain, name in names})

    def case(self):
        model = one_node(self.text, self.opset, self.inputs, self.weights)
        departs = any(re.search(each, str(self)) for each in RUNTIME_DEPARTS)
        run = (reference_oracle if departs else oracle)(model)
        return tk.testing.Case(
            self.operators,
            model,
            lambda: self.inputs,
            reference=lambda **feed: run(feed),
            may_vanish=[*VANISHING, *self.may_vanish],
        )


def case(text, opsets, x, **others):
    """The arrays with capital names are inputs, as `x` is, and the rest are initializers."""
    inputs = {"x": x, **{name: np.asarray(a) for name, a in others.items() if name.isupper()}}
    weights = {name: array for name, array in others.items() if name.islower()}
    return [Row(text, opset, inputs, weights) for opset in opsets]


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
            # At 0.6 a symmetric resize nearly ties, and versions of ONNX Runtime differ.
            scale = 0.65 if frame == "half_pixel_symmetric" else 0.6
            yield case(f'{node}(x, "", s)', (19,), IMAGE[:1, :1], s=floats(1, 1, scale, 2.5))
    yield case("y = Resize(x, e, e, s)", (11,), BYTES, e=floats(), s=ints(2, 4, 3, 9))


def movement():
    edges = (-(2**63), -9, -2, 0, 1, 4, 2**63 - 2)
    for step, start in itertools.product((-2, -1, 1, 3), edges):
        for end in (-(2**63), -2, 3, 2**63 - 2):
            bounds = {"s": ints(start), "e": ints(end), "a": ints(-1), "t": ints(step)}
            (row,) = case("y = Slice(x, s, e, a, t)", (13,), CUBE, **bounds)
            is_idle = list(range(5)[start:end:step]) in ([], [0, 1, 2, 3, 4])
            yield [dataclasses.replace(row, may_vanish=["onnx::Slice"] * is_idle)]
            if end == 3 or step < 0:
                inputs = {
                    "S": ints(start, 1),
                    "E": ints(end, 9),
                    "A": ints(-1, 0),
                    "T": ints(step, 1),
                }
                yield case("y = Slice(x, S, E, A, T)", (13,), CUBE, **inputs)
    yield case(
        "y = Slice(x, s, e, a, t)",
        (13,),
        CUBE,
        s=ints(-1, 1, 0),
        e=ints(0, 3, 9),
        a=ints(-1, 1, 0),
        t=ints(-2, 1, 2),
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


# fmt: off
def elementwise():
    odd, ties = normal(3, 1, 43), integers(-6, 7, 3, 1, 43).astype(np.float32) / 2
    names = "Abs Neg Exp Sin Cos Atan Sinh Cosh Asinh Tanh Erf Sigmoid Relu Softsign HardSwish Mish"
    for name in names.split():
        for x in (odd * 2, np.array(-0.75, np.float32)):
            yield case(f"y = {name}(x)", (18,), x)
    for name in ("Sqrt", "Log", "Reciprocal", "Acosh"):
        yield case(f"y = {name}(x)", (13,), odd**2 + 1.25)
    for name in ("Tan", "Asin", "Acos", "Atanh"):
        yield case(f"y = {name}(x)", (13,), np.tanh(odd) * 0.9)
    for name in ("Floor", "Ceil", "Abs", "Neg", "IsNaN", "IsInf", "IsInf<detect_negative=0>", "IsInf<detect_positive=0>"):
        yield case(f"y = {name}(x)", (13,), np.concatenate([SPECIAL[SPECIAL != 1e-40], ties.ravel()]))
    for node in ("LeakyRelu", "LeakyRelu<alpha=3.0>", "Celu<alpha=0.5>", "ThresholdedRelu", "ThresholdedRelu<alpha=-0.5>", "Gelu", 'Gelu<approximate="tanh">'):
        yield case(f"y = {node}(x)", (20,), ties)
    yield case("y = Swish<alpha=0.5>(x)", (24,), odd)
    yield case("y = ai.onnx.ml.Binarizer<threshold=0.5>(x)", (18,), ties)

    whole, divisors = integers(-9, 9, 3, 1, 43), ints(-4, -1, 3, 7).reshape(4, 1)
    names = "Add Sub Mul Div Min Max Equal Less Greater LessOrEqual GreaterOrEqual Mod<fmod=1>"
    for name in names.split():
        yield case(f"y = {name}(x, D)", (16,), ties, D=divisors.astype(np.float32) / 2)
        yield case(f"y = {name}(x, D)", (16,), whole, D=divisors)
    yield case("y = Mod(x, D)", (13,), whole, D=divisors)
    yield case("y = Pow(x, E)", (15,), odd**2 + 0.5, E=floats(-1, 0.5, 2.5).reshape(3, 1))
    for name in ("Sum", "Mean", "Min", "Max"):
        yield case(f"y = {name}(x, A, b)", (13,), odd, A=normal(4, 1), b=normal(43))
    for name in ("And", "Or", "Xor"):
        yield case(f"y = {name}(x, P)", (7,), whole > 0, P=divisors > 0)
        yield case(f"y = Bitwise{name}(x, D)", (18,), whole, D=divisors)
    yield case("y = Not(x)", (7,), whole > 0)
    yield case("y = BitwiseNot(x)", (18,), whole.astype(np.int8))
    for direction in ("LEFT", "RIGHT"):
        yield case(f'y = BitShift<direction="{direction}">(x, S)', (11,), BYTES, S=np.arange(6, dtype=np.uint8))
    yield case("y = Where(P, x, b)", (9, 16), odd, P=divisors > 0, b=normal(43))
    yield case("y = CastLike(x, like)", (15,), ties, like=np.zeros(2, np.int32))
    yield case("y = BitCast<to=6>(x)", (26,), ties)


def layers():
    for left, right in (((3, 129), (129, 7)), ((2, 1, 3, 4), (5, 4, 6)), ((4,), (2, 4, 3)), ((2, 3, 5), (5,))):
        yield case("y = MatMul(x, W)", (13,), normal(*left), W=normal(*right))
        yield case("y = MatMul(x, w)", (13,), normal(*left), w=normal(*right))
    for equation in ("bij,bkj->bik", "...j,...j", "bij,ckj->kb"):
        yield case(f'y = Einsum<equation="{equation}">(x, W)', (12,), CUBE, W=CUBE[::-1] + 1)
    for name in ("GlobalAveragePool", "GlobalMaxPool", "MeanVarianceNormalization", "LpNormalization<axis=1>", "LpNormalization<p=1>"):
        yield case(f"y = {name}(x)", (13,), IMAGE)
    yield case("y = InstanceNormalization<epsilon=0.1>(x, s, b)", (7,), IMAGE, s=STATISTICS["s"], b=STATISTICS["v"])
    yield case("y = LayerNormalization(x, s)", (17,), normal(3, 129) * 900, s=normal(129))
    yield case("y, m, d = LayerNormalization<axis=1, epsilon=0.1>(x, S, b)", (17,), CUBE, S=normal(4, 5), b=CUBE[0])
    yield case("y = RMSNormalization<axis=1, epsilon=0.1>(x, s)", (23,), CUBE * 900, s=normal(4, 5))
    yield case("y = MaxUnpool<kernel_shape=[2, 2], strides=[2, 2]>(x, I)", (11,), normal(1, 2, 2, 1), I=ints(1, 6, 8, 15).reshape(1, 2, 2, 1))
    yield case("y = Col2Im<pads=[1, 0, 1, 0], strides=[2, 1]>(x, i, b)", (18,), normal(2, 12, 9), i=ints(4, 5), b=ints(2, 3))
    yield case("y = DeformConv<pads=[1, 0, 1, 0]>(x, w, O, b, M)", (19,), IMAGE[:1, :2, :3, :4], w=normal(3, 2, 3, 2), O=normal(1, 12, 3, 3), b=normal(3), M=normal(1, 6, 3, 3))

    heads = {"K": normal(2, 2, 33, 16), "V": normal(2, 2, 33, 8)}
    yield case("y = Attention(x, K, V)", (23,), normal(2, 4, 19, 16), **heads)
    yield case("y = Attention<is_causal=1, scale=0.3>(x, K, V)", (23,), normal(2, 2, 33, 16)[::-1], **heads)
    for mask in (normal(19, 33), normal(19, 33) > -0.5):
        yield case("y = Attention(x, K, V, M)", (23,), normal(2, 4, 19, 16), M=mask, **heads)
    yield case("y = Attention<softcap=2.0>(x, K, V)", (23,), normal(2, 4, 19, 16), **heads)
    turns = {"c": np.cos(normal(9, 2)), "s": np.sin(normal(9, 2)), "P": integers(0, 9, 2, 7)}
    for how in (0, 1):
        yield case(f"y = RotaryEmbedding<interleaved={how}, rotary_embedding_dim=4>(x, c, s, P)", (23,), IMAGE, **turns)
    labels = {"L": integers(0, 4, 3, 5), "w": normal(4) ** 2}
    for name, reduction in itertools.product(("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"), ("none", "sum", "mean")):
        yield case(f'y = {name}<reduction="{reduction}", ignore_index=2>(x, L, w)', (13,), -abs(CUBE), **labels)

    small, zero = integers(0, 60, 4, 4, 2, 2, dtype=np.uint8), np.uint8(7)
    yield case("y = ConvInteger<pads=[1, 0, 0, 1]>(x, w, z)", (10,), BYTES, w=small, z=zero)
    yield case("y = QLinearMatMul(x, s, z, w, s, z, t, z)", (10,), BYTES, w=small.reshape(-1)[:18].reshape(6, 3), s=np.float32(0.125), t=np.float32(3.7), z=zero)


def quantized_layers():
    # The scales are uneven, so that no result lies half way between two steps.
    first = {"s": np.float32(0.0313), "z": np.uint8(120)}
    last = {"t": np.float32(0.0719), "u": np.uint8(100)}
    for name in ("Sigmoid", "LeakyRelu<alpha=0.13>", "GlobalAveragePool"):
        yield case(f"y = com.microsoft.QLinear{name}(x, s, z, t, u)", (18,), BYTES, **first, **last)
    for how in ("strides=[1, 2], pads=[1, 0, 1, 0]", "pads=[1, 1, 0, 0], count_include_pad=1", "channels_last=1"):
        yield case(f"y = com.microsoft.QLinearAveragePool<kernel_shape=[3, 2], {how}>(x, s, z, t, u)", (18,), BYTES, **first, **last)
    for opset in (11, 13):
        yield case(f"y = com.microsoft.QLinearSoftmax<axis=2, opset={opset}>(x, s, z, t, u)", (18,), BYTES, **first, t=np.float32(1 / 256), u=np.uint8(0))
    other = {"B": BYTES[::-1] // 3, "r": np.float32(0.0171)}
    for name in ("Add", "Mul"):
        yield case(f"y = com.microsoft.QLinear{name}(x, s, z, B, r, u, t, u)", (18,), BYTES, **first, **last, **other)
    yield case("y = com.microsoft.QLinearConcat<axis=1>(t, u, x, s, z, B, r, u)", (18,), BYTES, **first, **last, **other)
    weights = {"w": integers(0, 60, 3, 6, dtype=np.uint8), "k": np.uint8(30), "b": ints(500, -900, 7).astype(np.int32)}
    yield case("y = com.microsoft.QGemm<transB=1>(x, s, z, w, s, k, b, t, u)", (18,), BYTES[0, 0], **first, **last, **weights)


def reductions():
    tied = integers(0, 3, 3, 9, 4).astype(np.float32)
    for name, axis, last in itertools.product(("ArgMax", "ArgMin"), (0, -2), (0, 1)):
        yield case(f"y = {name}<axis={axis}, keepdims={last}, select_last_index={last}>(x)", (13,), tied)
    yield case("y = ReduceLogSum(x, a)", (18,), CUBE**2 + 1, a=ints(-1, 0))
    yield case("y = ReduceSum<keepdims=0>(x, A)", (13,), CUBE, A=ints(-2))
    yield case("y = ReduceMean<axes=[1]>(x)", (13,), normal(3, 5001) + 1)
    for exclusive, reverse in itertools.product((0, 1), repeat=2):
        how = f"<exclusive={exclusive}, reverse={reverse}>"
        yield case(f"y = CumSum{how}(x, a)", (14,), normal(3, 67), a=np.int64(-1))
        yield case(f"y = CumProd{how}(x, a)", (26,), CUBE, a=np.int64(1))
    yield case("y = NonZero(x)", (13,), tied)
    yield case("y = Compress<axis=1>(x, P)", (11,), CUBE, P=np.array([True, False, True]))
    for how in ("sorted=1", "sorted=0", "axis=1"):
        yield case(f"y, i, j, n = Unique<{how}>(x)", (11,), tied[0, :2, :].repeat(2, 1))
    boxes = integers(0, 9, 2, 12, 4).astype(np.float32) + floats(0, 0, 9, 9)
    ranking = {"S": np.random.default_rng(0).permutation(72).reshape(2, 3, 12).astype(np.float32), "m": ints(4), "o": floats(0.37), "t": floats(9.5)}
    for centred in (0, 1):
        yield case(f"y = NonMaxSuppression<center_point_box={centred}>(x, S, m, o, t)", (11,), boxes, **ranking)
    grams = "min_gram_length=1, max_gram_length=2, max_skip_count=1, ngram_counts=[0, 2], ngram_indexes=[3, 2, 1, 0], pool_int64s=[0, 2, 1, 1, 2, 0]"
    yield case(f'y = TfIdfVectorizer<mode="TF", {grams}>(x)', (9,), integers(0, 3, 2, 17))


def views():
    for node in ("Identity", "Flatten", "Flatten<axis=0>", "Flatten<axis=-1>", "Transpose", "Transpose<perm=[1, 3, 0, 2]>", "Shape", "Shape<start=1, end=-1>", "Size", "DepthToSpace<blocksize=2>"):
        yield case(f"y = {node}(x)", (15,), IMAGE)
    yield case('y = DepthToSpace<blocksize=2, mode="CRD">(x)', (13,), normal(2, 12, 3, 5))
    yield case("y = DepthToSpace<blocksize=2>(x)", (13,), normal(2, 12, 3, 5))
    yield case("y = SpaceToDepth<blocksize=3>(x)", (13,), normal(2, 2, 6, 9))
    for axis in (0, 1, -1):
        yield case(f"y = Concat<axis={axis}>(x, B, c)", (13,), CUBE, B=CUBE * 2, c=CUBE + 1)
    yield case("y = Expand(x, s)", (13,), normal(3, 1), s=ints(2, 1, 5))
    yield case("y = CenterCropPad<axes=[2, 0]>(x, s)", (18,), CUBE, s=ints(2, 6))
    for upper, k in itertools.product((0, 1), (-1, 0, 9)):
        yield case(f"y = Trilu<upper={upper}>(x, K)", (14,), CUBE, K=np.int64(k))
    yield case("y = ReverseSequence(x, L)", (10,), CUBE, L=ints(3, 1, 2, 3))
    yield case("y = Gather<axis=1>(x, I)", (13,), CUBE, I=integers(-4, 4, 2, 3))
    yield case("y = GatherElements<axis=-1>(x, I)", (13,), CUBE, I=integers(-5, 5, 2, 4, 7))
    yield case("y = ai.onnx.ml.ArrayFeatureExtractor(x, I)", (18,), CUBE, I=ints(4, 0, 4))
    for reduction in ("none", "add", "mul", "min", "max"):
        places = ints(2, 0) if reduction == "none" else ints(2, 2)
        yield case(f'y = ScatterElements<axis=1, reduction="{reduction}">(x, I, U)', (18,), CUBE, I=places.reshape(1, 2, 1), U=normal(1, 2, 1))
        yield case(f'y = ScatterND<reduction="{reduction}">(x, I, U)', (18,), CUBE, I=places.reshape(2, 1), U=normal(2, 4, 5))
    for mode, starts in (("linear", ints(0, 5)), ("circular", ints(6, 3))):
        yield case(f'y = TensorScatter<mode="{mode}">(x, U, S)', (24,), IMAGE, U=normal(2, 4, 2, 6), S=starts)
    yield case("c = Constant<value_floats=[1.0, -2.0, 3.0, 0.5, 9.0]>() y = Mul(x, c)", (13,), CUBE)
    yield case("y = ConstantOfShape<value=float[1] {1.5}>(x)", (9,), ints(2, 3))
    yield case("y = EyeLike<k=1>(x)", (9,), CUBE[0])
    yield case("y = Range(x, L, D)", (11,), np.array(9), L=np.int64(-4), D=np.int64(-3))
    yield case("y = Range(x, L, D)", (11,), np.array(0.5, np.float32), L=np.float32(4), D=np.float32(0.75))


def signals():
    grid = np.round(normal(2, 5, 3, 2) * 16) / 16 + 1 / 64
    for mode, padding, corners in itertools.product(("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1)):
        yield case(f'y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={corners}>(x, G)', (20,), IMAGE, G=grid.clip(-63 / 64, 63 / 64) if mode == "cubic" else grid)
    for corners in (0, 1):
        yield case(f"y = AffineGrid<align_corners={corners}>(x, s)", (20,), normal(2, 2, 3), s=ints(2, 1, 4, 7))
    for how, parts in (("axis=1", 2), ("axis=1, inverse=1", 2), ("axis=1, onesided=1", 1)):
        yield case(f"y = DFT<{how}>(x)", (17,), normal(3, 8, parts))
    yield case("y = STFT(x, s, w)", (17,), normal(2, 37, 1), s=np.int64(5), w=normal(8))
    for name, periodic in itertools.product(("Hann", "Hamming", "Blackman"), (0, 1)):
        yield case(f"y = {name}Window<periodic={periodic}>(x)", (17,), np.array(9))
    yield case("y = MelWeightMatrix(x, N, R, L, H)", (17,), np.array(5), N=np.int64(32), R=np.int64(8000), L=np.float32(100), H=np.float32(3900))


def control():
    branches = "then_branch=t () => (float[3, 4, 5] a) { a = Relu(x) }, else_branch=e () => (float[3, 4, 5] b) { b = Neg(x) }"
    for holds in (False, True):
        yield case(f"y = If<{branches}>(P)", (16,), CUBE, P=np.array(holds))
    body = "body=g (int64 i, bool c, float[3, 4, 5] s) => (bool d, float[3, 4, 5] t, float[3, 4, 5] u) { d = Identity(c) t = Add(s, x) u = Neg(s) }"
    yield case(f"y, z = Loop<{body}>(N, c0, x)", (16,), CUBE, N=np.int64(5), c0=np.array(True))
    body = "num_scan_inputs=1, body=g (float[5] s, float[5] e) => (float[5] t, float[5] u) { t = Add(s, e) u = Mul(s, e) }"
    yield case(f'y, z = Scan<{body}>("", S, x)', (8,), normal(2, 40, 5), S=normal(2, 5))
    for backwards in (0, 1):
        yield case(f"y, z = Scan<{body}, scan_input_directions=[{backwards}], scan_output_axes=[{backwards}]>(S, x)", (16,), normal(40, 5), S=normal(5))
    places = {"one": np.int64(1), "last": np.int64(-1)}
    yield case("s = SplitToSequence<axis=1, keepdims=0>(x) t = SequenceErase(s, one) y = ConcatFromSequence<axis=-1, new_axis=1>(t)", (11,), CUBE, one=places["one"])
    yield case("e = SequenceEmpty() s = SequenceInsert(e, x) t = SequenceInsert(s, B, last) y = ConcatFromSequence<axis=1>(t)", (11,), CUBE, B=CUBE[:, :1] * 2, last=places["last"])
    yield case("s = SequenceConstruct(x, B) y = SequenceLength(s)", (11,), CUBE, B=CUBE * 2)
    yield case("s = SequenceConstruct(x, B) t = SequenceMap<body=g (float[3, 4, 5] a) => (float[3, 4, 5] b) { b = Exp(a) }>(s) y = SequenceAt(t, one)", (17,), CUBE, B=CUBE / 2, one=places["one"])
    for name in ("OptionalGetElement", "OptionalHasElement"):
        yield case(f"o = Optional(x) y = {name}(o)", (18,), CUBE)
# fmt: on


FAMILIES = {
    family.__name__: list(itertools.chain.from_iterable(family()))
    for family in (
        *(old_forms, windows, resizes, movement, numbers, quantized, recurrent),
        *(elementwise, layers, quantized_layers, reductions, views, signals, control),
    )
}
