"""Evaluates engines of a small trained network on all 10,000 test images of Fashion-MNIST."""

import argparse
from pathlib import Path

import fashion_mnist
import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

import tensorkiln as tk


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arrays", type=Path, help="also write train.npz and test.npz there")
    options = parser.parse_args()
    if options.arrays:
        options.arrays.mkdir(parents=True, exist_ok=True)
        for split in ("train", "test"):
            images, labels = fashion_mnist.load(split)
            np.savez(options.arrays / split, data=images, labels=labels)

    print("Training")
    network = fashion_mnist.trained()
    images, labels = fashion_mnist.load("test")
    batches = DataLoader(TensorDataset(images, labels), batch_size=256)  # The last has 16.
    target = "cuda" if torch.cuda.is_available() else "cpu"
    reports = []
    for precision in ("fp32", "fp16"):
        engine = tk.compile(network, images[:256], target=target, precision=precision)
        reports.append(tk.evaluate(engine, network, batches))
        print(f"\nAn engine in {precision} on {engine.device}: {reports[-1]}")
    raise SystemExit(0 if all(report.ok for report in reports) else 1)


if __name__ == "__main__":
    main()
