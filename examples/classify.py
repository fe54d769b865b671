"""Classifies a photograph with a trained ResNet-50, through TensorKiln and through PyTorch."""

import argparse
import statistics
import time
from collections.abc import Callable

import skimage.data
import timm
import torch
from PIL import Image, ImageOps

import tensorkiln as tk


def read_photograph(path: str | None) -> Image.Image:
    if path is None:
        return Image.fromarray(skimage.data.chelsea())  # A cat, by Stefan van der Walt (CC0).
    try:
        with Image.open(path) as image:
            upright = ImageOps.exif_transpose(image)
    except OSError as error:
        raise SystemExit(f"cannot read the image {path}: {error}") from error
    if upright.mode.startswith("I"):  # Converting 16 bits would clip them, not scale them.
        upright = upright.convert("I").point(lambda value: value / 257)
    return upright.convert("RGB")


def milliseconds(call: Callable[[], object], on_gpu: bool) -> float:
    times = []
    for _ in range(220 if on_gpu else 22):
        start = time.perf_counter()
        call()
        if on_gpu:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[len(times) // 11 :]) * 1000


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", help="by default a photograph from scikit-image")
    parser.add_argument("--weights", help="a .safetensors file to use instead of downloading")
    options = parser.parse_args()
    photograph = read_photograph(options.image)

    source = {"file": options.weights} if options.weights else None
    model = timm.create_model("resnet50.a1_in1k", pretrained=True, pretrained_cfg_overlay=source)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    on_gpu = torch.cuda.is_available()
    device, precision = ("cuda", "fp16") if on_gpu else ("cpu", "fp32")
    model = model.eval().to(device)
    x = transform(photograph).unsqueeze(0).to(device)

    print(f"Building an engine for {device} in {precision}")
    engine = tk.compile(model, (torch.randn_like(x),), precision=precision)
    torch.backends.cudnn.allow_tf32 = False
    ours, theirs = engine(x), model(x)

    labels = timm.data.ImageNetInfo()
    print(f"\n{'':42}TensorKiln   PyTorch")
    for index in ours[0].topk(5).indices.tolist():
        shares = [scores[0].softmax(0)[index] for scores in (ours, theirs)]
        print(f"{labels.index_to_description(index)[:40]:42}{shares[0]:10.2%}{shares[1]:10.2%}")
    difference = (ours - theirs).norm() / theirs.norm()
    print(f"\nDifference from PyTorch in fp32: {difference:.1e} (relative L2)")

    # PyTorch is timed in the engine's precision.
    peer, peer_x = (model.half(), x.half()) if on_gpu else (model, x)
    eager = milliseconds(lambda: peer(peer_x), on_gpu)
    compiled = milliseconds(lambda: engine(x), on_gpu)
    print(f"Latency: TensorKiln {compiled:.2f} ms, eager PyTorch {eager:.2f} ms")


if __name__ == "__main__":
    main()
