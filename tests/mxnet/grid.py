"""The grid on which MXNet tested its own TensorRT integration, with the cases that it refused.

The recorded cases take it at small sizes, and the live tests at the original ones.
"""

from itertools import product

from oracle import Case, mx

sym = mx.sym
x, y = sym.var("x"), sym.var("y")


def _case(name, symbol, *shapes, stand_in=None):
    inputs = {"xy"[i]: ("uniform:0.01:1.01", shape) for i, shape in enumerate(shapes)}
    return Case(name.replace(" ", ""), symbol, inputs, stand_in=stand_in)


def _convolutions(small):
    shape, filters = ((2, 3, 4, 5), 2) if small else ((8, 3, 16, 16), 7)
    windows = product([(3, 3), (1, 1), (3, 1)], [(1, 1), (2, 2), (2, 1)], [(1, 1), (0, 0), (1, 0)])
    for (kernel, stride, pad), layer in product(windows, [sym.Convolution, sym.Deconvolution]):
        if stride[0] > kernel[0] or stride[1] > kernel[1]:
            continue
        for no_bias in (False, True):
            name = f"{layer.__name__}-k{kernel}-s{stride}-p{pad}-no_bias={no_bias}"
            settings = {
                "kernel": kernel,
                "stride": stride,
                "pad": pad,
                "no_bias": no_bias,
                "num_filter": filters,
                "name": "c",
            }
            yield _case(name, layer(x, **settings), shape)
            if no_bias and small:
                continue
            weight_shape = (
                (filters, *kernel, 3) if layer is sym.Convolution else (3, *kernel, filters)
            )
            weight = sym.var("c_weight", shape=weight_shape).transpose((0, 3, 1, 2))
            stand_in = layer(x.transpose((0, 3, 1, 2)), weight, **settings).transpose((0, 2, 3, 1))
            last = layer(x, layout="NHWC", **settings)
            yield _case(f"{name}-NHWC", last, (shape[0], *shape[2:], 3), stand_in=stand_in)


def _pools(small):
    shape = (1, 2, 6, 5) if small else (4, 3, 32, 32)
    kinds = [{"pool_type": "max"}, {"pool_type": "sum"}, {"pool_type": "lp", "p_value": 2}]
    kinds += [{"pool_type": "avg", "count_include_pad": each} for each in (True, False)]
    kinds += [{"pool_type": "avg"}]
    windows = [
        {"kernel": kernel, "stride": stride, "pad": (pad, pad), "pooling_convention": convention}
        for kernel, stride, pad, convention in product(
            [(2, 2), (3, 2)], [(2, 2), (2, 1)], [0, 1], ["valid", "full"]
        )
    ]
    for kind, (index, window) in product(kinds, enumerate([{"global_pool": True}, *windows])):
        for layout in ("NCHW", "NHWC"):
            if small and layout == "NHWC" and index % 4:
                continue
            name = "-".join(map(str, ["Pooling", *kind.values(), *window.values(), layout]))
            pooled = sym.Pooling(x, layout=layout, **kind, **window)
            # A window beyond the input gives the lowest float, which would swamp the bound.
            pooled = sym.maximum(pooled, -2) if kind["pool_type"] == "max" else pooled
            yield _case(
                name, pooled, shape if layout == "NCHW" else (shape[0], *shape[2:], shape[1])
            )


def _elementwise(small):
    shapes = [(10, 32), (10, 3, 32), (10, 3, 32, 32), (10, 3, 7, 32, 32)]
    for shape in [(2, 5), (2, 3, 1, 2, 3)] if small else shapes:
        yield _case(f"relu-{shape}", sym.relu(x - 0.5), shape)
        yield _case(f"clip-{shape}", sym.clip(x, 0.25, 0.75), shape)
        yield _case(f"rsqrt-{shape}", sym.rsqrt(x), shape)
        for kind in ("relu", "sigmoid", "tanh", "softrelu", "softsign"):
            yield _case(f"Activation-{kind}-{shape}", sym.Activation(x - 0.5, act_type=kind), shape)
    shape = (2, 3, 2, 3) if small else (3, 5, 7, 9)
    for layer in (sym.elemwise_add, sym.elemwise_sub, sym.elemwise_mul):
        yield _case(layer.__name__, layer(x, y), shape, shape)
    yield _case("identity", sym.identity(x), shape if small else (8, 3, 32, 32))
    yield _case("variable", x, shape)
    for rank in (2, 3, 4):
        yield _case(f"Dropout-{rank}", sym.Dropout(x, p=0.7), shape[:rank])
        yield _case(f"Dropout-axes-{rank}", sym.Dropout(x, p=0.7, axes=(0,)), shape[:rank])
        yield _case(f"Flatten-{rank + 1}", sym.Flatten(x), (*shape, 2 if small else 11)[: rank + 1])
    for axis in range(4):
        partner = (*shape[:axis], 1, *shape[axis + 1 :])
        yield _case(f"Concat-{axis}", sym.Concat(x, y, dim=axis), shape, partner)


def _layers(small):
    for no_bias, flatten, shape in product([False, True], [True, False], [(8, 64), (2, 3, 5)]):
        layer = sym.FullyConnected(x, num_hidden=7, no_bias=no_bias, flatten=flatten, name="f")
        yield _case(f"FullyConnected-no_bias={no_bias}-flatten={flatten}-{shape}", layer, shape)
    shape = (2, 10) if small else (8, 100)
    yield _case("SoftmaxOutput", sym.SoftmaxOutput(x, name="softmax"), shape)
    yield _case("SoftmaxOutput-label", sym.SoftmaxOutput(x, sym.var("label")), shape)
    # Equal sizes hide nothing here, since each place has statistics of its own.
    shape = (3, 3, 3, 3) if small else (4, 3, 32, 32)
    for fixed, stored, axis in product([True, False], [True, False], range(4)):
        layer = sym.BatchNorm(
            x, eps=1e-5, fix_gamma=fixed, use_global_stats=stored, axis=axis, name="n"
        )
        yield _case(f"BatchNorm-fix_gamma={fixed}-global={stored}-axis={axis}", layer, shape)


def grid_cases(small):
    return [*_convolutions(small), *_pools(small), *_elementwise(small), *_layers(small)]
