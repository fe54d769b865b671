"""Networks of the kinds that people write for themselves, which no library here provides."""

import torch
import torchvision
from torch import nn
from torch.nn import functional


def convolution(inputs, outputs, size=3, stride=1, activation=nn.ReLU):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        activation(),
    )


class UNet(nn.Module):
    """It halves the image five times, so the sides must be multiples of 32."""

    def __init__(self, width, classes=3):
        super().__init__()
        widths = [width * factor for factor in (1, 2, 4, 8, 8, 8)]
        self.down = nn.ModuleList(map(convolution, [3, *widths[:-1]], widths))
        self.up, self.merge = nn.ModuleList(), nn.ModuleList()
        for level in reversed(range(5)):
            below, here = widths[level + 1], widths[level]
            # Both usual ways up, in turn.
            resize = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=level == 1)
            learned = nn.ConvTranspose2d(below, below, 2, 2)
            self.up.append(resize if level % 2 else learned)
            self.merge.append(convolution(below + here, here))
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, image):
        skips = [self.down[0](image)]
        for layer in self.down[1:]:
            skips.append(layer(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        return self.head(x)


class SplitStage(nn.Module):
    """Halves the image. Half of the channels then go through a residual block."""

    def __init__(self, inputs, outputs):
        super().__init__()
        half = outputs // 2
        self.reduce = convolution(inputs, outputs, 3, 2, nn.SiLU)
        self.residual = convolution(half, half, 3, 1, nn.SiLU)
        self.join = convolution(3 * half, outputs, 1, 1, nn.SiLU)

    def forward(self, x):
        kept, worked = self.reduce(x).chunk(2, 1)
        return self.join(torch.cat([kept, worked, worked + self.residual(worked)], 1))


class Detector(nn.Module):
    """In the style of YOLO, for one image. It gives every candidate, and those that NMS keeps."""

    STRIDES = (8, 16, 32)
    ANCHORS = ((2.0, 3.0), (4.0, 2.5))

    def __init__(self, width, classes=4):
        super().__init__()
        widths = [width * factor for factor in (1, 2, 4, 8, 8)]
        self.stages = nn.ModuleList(map(SplitStage, [3, *widths[:-1]], widths))
        self.pyramid = convolution(3 * widths[4], widths[4], 1, 1, nn.SiLU)
        self.necks = nn.ModuleList(
            convolution(widths[level] + widths[level + 1], widths[level], 3, 1, nn.SiLU)
            for level in (3, 2)
        )
        fields = len(self.ANCHORS) * (5 + classes)
        self.heads = nn.ModuleList(nn.Conv2d(each, fields, 1) for each in widths[2:])
        self.register_buffer("anchors", torch.tensor(self.ANCHORS).view(-1, 1, 1, 2))

    def forward(self, image):
        candidates = self.candidates(image)
        return candidates, select_detections(candidates)

    def candidates(self, image):
        """A row for each anchor: centre, size, objectness and class scores."""
        features = [image]
        for stage in self.stages:
            features.append(stage(features[-1]))
        pooled = [features.pop()]
        for _ in range(2):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        levels = [self.pyramid(torch.cat(pooled, 1))]
        for neck in self.necks:
            above = functional.interpolate(levels[0], scale_factor=2.0)
            levels.insert(0, neck(torch.cat([above, features.pop()], 1)))
        parts = zip(self.heads, levels, self.STRIDES, strict=True)
        return torch.cat([self.decode(head(level)[0], stride) for head, level, stride in parts])

    def decode(self, x, stride):
        rows, columns = (torch.arange(size, device=x.device, dtype=x.dtype) for size in x.shape[1:])
        grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)
        y = x.unflatten(0, (len(self.ANCHORS), -1)).permute(0, 2, 3, 1).contiguous().sigmoid()
        y[..., :2] = (y[..., :2] * 2 - 0.5 + grid) * stride
        y[..., 2:4] = (y[..., 2:4] * 2) ** 2 * self.anchors * stride
        return y.flatten(0, 2)


def confident(candidates):
    """The corners, scores and classes of the candidates that score high enough."""
    scores, labels = (candidates[:, 5:] * candidates[:, 4:5]).max(1)
    centres, sizes = candidates[:, :2], candidates[:, 2:4]
    boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
    chosen = scores > 0.35
    return boxes[chosen], scores[chosen], labels[chosen]


def select_detections(candidates):
    boxes, scores, labels = confident(candidates.float())
    # Moved apart by class, so that only boxes of one class suppress each other.
    kept = torchvision.ops.nms(boxes + labels[:, None] * 4096, scores, 0.3)
    return boxes[kept], scores[kept], labels[kept]


class CRNN(nn.Module):
    """Reads a line of text 32 pixels high, and scores the characters at every fourth column."""

    def __init__(self, width, characters=37):
        super().__init__()
        self.features = nn.Sequential(
            convolution(1, width),
            nn.MaxPool2d(2),
            convolution(width, 2 * width),
            nn.MaxPool2d(2),
            convolution(2 * width, 4 * width),
            nn.MaxPool2d(2, (2, 1), (0, 1)),
            convolution(4 * width, 8 * width),
            nn.MaxPool2d(2, (2, 1), (0, 1)),
            nn.Conv2d(8 * width, 8 * width, 2),
        )
        self.reader = nn.LSTM(8 * width, 4 * width, num_layers=2, bidirectional=True)
        self.head = nn.Linear(8 * width, characters)

    def forward(self, image):
        columns = self.features(image).squeeze(2).permute(2, 0, 1)
        return self.head(self.reader(columns)[0]).log_softmax(-1)
