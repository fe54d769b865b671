"""The sections of `tensorkiln doctor` that depend on the Python environment."""

import importlib.metadata
import platform
import sys
from typing import Any

from tensorkiln import _native
from tensorkiln._options import find_cuda_libraries
from tensorkiln._tensorrt.adapter import find_adapter

# Each optional package, with what needs it.
_PACKAGES = {
    "torch": "PyTorch models",
    "onnxruntime": "checking engines that come from ONNX files",
    "ray": "tensorkiln.ray",
}


def python_sections() -> dict[str, Any]:
    """In the form of `make_section` in src/cli/doctor.cpp."""
    parts = {"Python": _part(f"{platform.python_version()}, {sys.executable}")}
    parts |= {name: _package(name) for name in ("numpy", *_PACKAGES)}
    return {"tensorrt": _tensorrt(), "python": _section("", parts)}


def _tensorrt() -> dict[str, Any]:
    find_cuda_libraries()
    adapter = find_adapter(prefers_rtx=False)
    if adapter is None:
        remedy = "pip install tensorrt, or tensorrt-rtx"
        return _section(remedy, {"TensorRT": _part(remedy, found=False)})
    return _section(_native.target_obstacle("tensorrt"), {"TensorRT": _part(adapter.release())})


def _package(name: str) -> dict[str, Any]:
    try:
        return _part(importlib.metadata.version(name))
    except importlib.metadata.PackageNotFoundError:
        wanted = "'ray[data,serve]'" if name == "ray" else name
        return _part(f"pip install {wanted}, for {_PACKAGES.get(name, 'everything')}", found=False)


def _section(obstacle: str, parts: dict[str, Any]) -> dict[str, Any]:
    return {"ready": not obstacle, "obstacle": obstacle, "parts": parts}


def _part(text: str, *, found: bool = True) -> dict[str, Any]:
    return {"found": found, "text": text}
