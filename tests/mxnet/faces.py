"""Graphs in the style of InsightFace's ArcFace and RetinaFace, in the Symbol interface."""

from oracle import mx

sym = mx.sym


def _conv(x, name, filters, size=3, stride=1, **settings):
    window = {"kernel": (size, size), "stride": (stride, stride), "pad": (size // 2, size // 2)}
    return sym.Convolution(x, num_filter=filters, name=name, workspace=256, **window, **settings)


def _norm(x, name, fix_gamma=False):
    return sym.BatchNorm(x, fix_gamma=fix_gamma, eps=2e-5, momentum=0.9, name=name)


def arcface():
    """A residual network with PReLU, on 112 x 112 pixels from 0 to 255."""
    x = (sym.identity(sym.var("data"), name="id") - 127.5) * 0.0078125
    x = sym.LeakyReLU(_norm(_conv(x, "conv0", 64, no_bias=True), "bn0"), act_type="prelu")
    for stage, filters in enumerate([64, 128, 256, 512]):
        for unit in range(2):
            name, stride = f"stage{stage}_unit{unit}", 2 - unit
            y = _conv(_norm(x, f"{name}_bn1"), f"{name}_conv1", filters, no_bias=True)
            y = sym.LeakyReLU(_norm(y, f"{name}_bn2"), act_type="prelu", name=f"{name}_relu")
            y = _norm(_conv(y, f"{name}_conv2", filters, 3, stride, no_bias=True), f"{name}_bn3")
            if unit == 0:
                x = _norm(_conv(x, f"{name}_sc", filters, 1, stride, no_bias=True), f"{name}_bn4")
            x = x + y
    x = sym.FullyConnected(sym.Dropout(_norm(x, "bn1"), p=0.4), num_hidden=512, name="pre_fc1")
    x = _norm(x, "fc1", fix_gamma=True)
    return sym.Group([x, sym.L2Normalization(x)])


def retinaface():
    """A MobileNet, a pyramid that crops what it upsamples, and three heads for each level."""

    def layer(x, name, *settings, **named):
        return sym.Activation(_norm(_conv(x, name, *settings, **named), f"{name}_bn"), "relu")

    x, channels, levels = layer(sym.var("data"), "stem", 8, 3, 2), 8, []
    for index, filters in enumerate([32, 64, 128, 256]):
        x = layer(x, f"depthwise{index}", channels, 3, 2, num_group=channels, no_bias=True)
        x, channels = layer(x, f"pointwise{index}", filters, 1, no_bias=True), filters
        levels.append(x)
    results, above = [], None
    for stride, level in zip([32, 16, 8], levels[:0:-1], strict=True):
        x = layer(level, f"lateral{stride}", 64, 1)
        if above is not None:
            up = sym.UpSampling(above, scale=2, sample_type="nearest", workspace=512, num_args=1)
            x = layer(x + sym.Crop(up, x), f"merge{stride}", 64)
        above = x
        context = layer(x, f"context{stride}", 16)
        x = sym.Concat(_conv(x, f"ssh{stride}", 32), context, _conv(context, f"wide{stride}", 16))
        x = sym.Activation(x, "relu")
        scores = _conv(x, f"score{stride}", 4, 1).reshape((0, 2, -1, 0))
        results.append(sym.SoftmaxActivation(scores, mode="channel").reshape((0, 4, -1, 0)))
        results += [_conv(x, f"box{stride}", 8, 1), _conv(x, f"landmark{stride}", 20, 1)]
    return sym.Group(results)
