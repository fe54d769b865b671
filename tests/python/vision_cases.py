"""A model of each torchvision family: the published one, and a small one of the same blocks."""

import torch
from networks import UNet, convolution
from torch import nn
from torchvision import models
from torchvision.models import convnext, efficientnet, mobilenetv3, regnet, resnet, swin_transformer
from torchvision.models.segmentation.deeplabv3 import DeepLabHead, DeepLabV3
from whole_models import images, seeded_reference


def _with_narrow_head(name, features):
    """Nearly all the weights of AlexNet and VGG are in the head, so those are never made."""
    with torch.device("meta"):
        model = models.get_model(name)
        model.classifier = nn.Sequential(nn.Linear(features, 32), nn.ReLU(), nn.Linear(32, 10))
    for layer in model.to_empty(device="cpu").modules():
        if hasattr(layer, "reset_parameters"):
            layer.reset_parameters()
    return model


def _without(name, blocks):
    model = _published(name)
    for block in blocks.split():
        model.set_submodule(block, nn.Identity())
    return model


def _small_mobilenet_v3():
    rows = [(16, 3, 16, 16, True, "RE", 2), (16, 5, 64, 24, False, "HS", 2)]
    rows += [(24, 5, 72, 24, True, "HS", 1)]
    return models.MobileNetV3([mobilenetv3.InvertedResidualConfig(*row, 1, 1) for row in rows], 64)


def _small_swin(**options):
    return models.SwinTransformer([4, 4], 32, [2, 1], [2, 4], [7, 7], **options)


def _small_deeplab():
    layers = {"stem": convolution(3, 16, stride=2), "body": convolution(16, 32, stride=2)}
    backbone = models._utils.IntermediateLayerGetter(nn.ModuleDict(layers), {"body": "out"})
    return DeepLabV3(backbone, DeepLabHead(32, 5, atrous_rates=(3, 6, 12)))


SMALL = {
    "alexnet": lambda: _with_narrow_head("alexnet", 256 * 36),
    "convnext_tiny": lambda: models.ConvNeXt(
        [convnext.CNBlockConfig(16, 32, 1), convnext.CNBlockConfig(32, None, 1)]
    ),
    "densenet121": lambda: models.DenseNet(8, (2, 3), 16),
    "efficientnet_b0": lambda: models.EfficientNet(
        [efficientnet.MBConvConfig(4, 5, 2, 16, 24, 2)], 0.2
    ),
    "efficientnet_v2_s": lambda: models.EfficientNet(
        [efficientnet.FusedMBConvConfig(4, 3, 2, 16, 24, 2)], 0.2
    ),
    "googlenet": lambda: _without("googlenet", "inception4b inception4c inception5a"),
    "inception_v3": lambda: _without(
        "inception_v3", "Mixed_5d Mixed_6c Mixed_6d Mixed_6e Mixed_7c"
    ),
    "maxvit_t": lambda: models.MaxVit((64, 64), 32, 4, [32], [1], 16, 0.0),
    "mnasnet0_5": lambda: _without(
        "mnasnet0_5",
        "layers.8.1 layers.8.2 layers.9.1 layers.9.2 layers.10.1 layers.10.2 layers.11.1 "
        "layers.12.1 layers.12.2",
    ),
    "mobilenet_v2": lambda: models.MobileNetV2(10, 1, [[1, 16, 1, 1], [6, 24, 2, 2]]),
    "mobilenet_v3_large": _small_mobilenet_v3,
    "regnet_y_400mf": lambda: models.RegNet(regnet.BlockParams([2], [48], [8], [1.0], [2], 0.25)),
    "resnet18": lambda: models.ResNet(resnet.BasicBlock, [1, 1, 1, 1]),
    "resnext50_32x4d": lambda: models.ResNet(
        resnet.Bottleneck, [1, 1, 1, 1], 10, groups=4, width_per_group=4
    ),
    "shufflenet_v2_x1_0": lambda: models.ShuffleNetV2([2, 1, 1], [24, 116, 48, 64, 64]),
    "squeezenet1_1": lambda: _without("squeezenet1_1", "features.4 features.7 features.12"),
    "swin_t": _small_swin,
    "swin_v2_t": lambda: _small_swin(
        block=swin_transformer.SwinTransformerBlockV2,
        downsample_layer=swin_transformer.PatchMergingV2,
    ),
    "vgg11_bn": lambda: _with_narrow_head("vgg11_bn", 512 * 49),
    "vit_b_16": lambda: models.VisionTransformer(64, 16, 2, 2, 32, 64),
    "deeplabv3_resnet50": _small_deeplab,
    "unet": lambda: UNet(4),
}
PUBLISHED = [*SMALL, "resnet50", "wide_resnet50_2"]


def _published(name):
    if name == "unet":
        return UNet(32)
    if name in ("googlenet", "inception_v3"):
        return models.get_model(name, init_weights=False, aux_logits=False, transform_input=True)
    if name == "deeplabv3_resnet50":
        return models.get_model(name, weights_backbone=None, aux_loss=True)
    return models.get_model(name)


def reference(name, small):
    model = SMALL[name]() if small else _published(name)
    small_side, side = (107, 299) if name == "inception_v3" else (64, 224)
    shape = (1, 3, small_side, small_side) if small else (2, 3, side, side)
    return seeded_reference(model, lambda: (images(*shape),))
