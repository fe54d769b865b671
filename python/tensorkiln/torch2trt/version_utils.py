"""Versions for conditions such as `trt_version() >= "7.0"`."""

import contextlib
import importlib.metadata
import operator
import re
from collections.abc import Callable
from typing import Any

import torch

from tensorkiln.torch2trt import trt


def _numbers(version: object) -> list[int] | None:
    match = re.match(r"\d+(\.\d+)*", str(version))
    if match is None:
        return None
    numbers = [int(part) for part in match[0].split(".")]
    while numbers and numbers[-1] == 0:
        numbers.pop()
    return numbers


def _comparison(relation: Callable[[Any, Any], bool]) -> Callable[[Any, object], bool]:
    return lambda self, other: relation(_numbers(self), _numbers(other))


def _part(index: int) -> property:
    return property(lambda self: [*(_numbers(self) or ()), 0, 0, 0][index])


class Version(str):
    """A string that compares by its leading numbers: "10.0" is after "7.0"."""

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    major, minor, micro = _part(0), _part(1), _part(2)

    def __hash__(self) -> int:
        return hash(tuple(_numbers(self) or ()))


def trt_version() -> Version:
    """That of TensorRT if it is installed, or else the one whose interface `trt` presents."""
    for package in ("tensorrt", "tensorrt-cu13", "tensorrt-cu12"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return Version(importlib.metadata.version(package))
    return Version(trt.__version__)


def torch_version() -> Version:
    return Version(torch.__version__)
