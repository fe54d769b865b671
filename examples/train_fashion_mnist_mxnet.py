"""Trains a small Gluon network in MXNet's own environment, and exports its two files.

Its argument is a folder with the train.npz of `evaluate_fashion_mnist.py --arrays`.
"""

import sys
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet.gluon import nn

STEPS, BATCH, RATE = 400, 64, 3e-3


def convolution(channels: int, stride: int = 1) -> nn.HybridSequential:
    layers = nn.HybridSequential()
    layers.add(nn.Conv2D(channels, 3, stride, padding=1, use_bias=False), nn.BatchNorm())
    return layers


class Network(nn.HybridBlock):
    def __init__(self) -> None:
        super().__init__()
        self.stem = convolution(16, stride=2)
        self.pool = nn.MaxPool2D(2)
        self.widen = convolution(32)
        self.residual = convolution(32)
        self.hidden = nn.Dense(64, "relu")
        self.classes = nn.Dense(10)

    def hybrid_forward(self, functions, images):
        x = self.pool(functions.relu(self.stem(images)))
        x = functions.relu(self.widen(x))
        return self.classes(self.hidden(functions.relu(x + self.residual(x))))


def main() -> None:
    folder = Path(sys.argv[1])
    with np.load(folder / "train.npz") as arrays:
        images, labels = arrays["data"], arrays["labels"]
    mx.random.seed(0)
    np.random.seed(0)
    network = Network()
    network.initialize(mx.init.Xavier())
    network.hybridize()
    options = {"learning_rate": RATE, "lr_scheduler": mx.lr_scheduler.CosineScheduler(STEPS, RATE)}
    trainer = mx.gluon.Trainer(network.collect_params(), "adam", options)
    cross_entropy = mx.gluon.loss.SoftmaxCrossEntropyLoss()
    for chosen in np.random.randint(len(images), size=(STEPS, BATCH)):
        with mx.autograd.record():
            loss = cross_entropy(network(mx.nd.array(images[chosen])), mx.nd.array(labels[chosen]))
        loss.backward()
        trainer.step(BATCH)
        mx.nd.waitall()
    network.export(str(folder / "fashion"))


if __name__ == "__main__":
    main()
