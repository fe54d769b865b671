"""The options that `compile` and `load` share."""

import dataclasses
import functools
import operator
import os
import sys
from pathlib import Path
from typing import Any

from tensorkiln import _native
from tensorkiln._errors import InputError
from tensorkiln._log import Log

FilePath = str | os.PathLike[str]


def path_text(name: str, path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{name} must be a path; got {type(path).__name__}")
    return os.fsdecode(path)


def expect_choice(name: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")


def is_tensorrt(target: object) -> bool:
    """With or without a release, which the native code checks."""
    return isinstance(target, str) and target.partition(":")[0] == "tensorrt"


def expect_precision(precision: str | None) -> None:
    if precision is not None:
        expect_choice("precision", precision, "fp32", "tf32", "fp16", "bf16", "int8")


def _count(name: str, value: Any, limit: int) -> int:
    if not hasattr(value, "__index__") or not 0 <= operator.index(value) < limit:
        raise InputError(f"{name} must be an integer from 0 to {limit - 1}; got {value!r}")
    return operator.index(value)


@dataclasses.dataclass(frozen=True)
class Fallback:
    """What may be left to PyTorch."""

    allowed: bool
    keep: tuple[object, ...]
    min_partition: int

    @classmethod
    def of(cls, fallback: bool, keep_in_torch: object, min_partition: int) -> "Fallback":
        if not isinstance(keep_in_torch, list | tuple | set | frozenset):
            keep_in_torch = () if keep_in_torch is None else (keep_in_torch,)
        least = _count("min_partition", min_partition, 2**31)
        return cls(bool(fallback), tuple(keep_in_torch), least)

    def for_tensorrt(self) -> dict[str, Any]:
        """The same choices apply one step up the ladder."""
        return {"fallback": self.allowed, "min_partition": self.min_partition}


def cuda_library_folders() -> list[str]:
    """Where the `nvidia-*` wheels keep their libraries."""
    folders = [folder for entry in sys.path for folder in sorted(Path(entry).glob("nvidia/*/lib"))]
    return [str(folder.absolute()) for folder in folders]


@functools.cache
def find_cuda_libraries() -> None:
    _native.add_library_folders(cuda_library_folders())


def make_options(
    *,
    target: str,
    device: int | None,
    tune: str,
    threads: int | None,
    workspace: int | None,
    cache_dir: FilePath | None,
    log: Log,
) -> _native.Options:
    if not is_tensorrt(target):
        expect_choice("target", target, "auto", "cpu", "cuda", "tensorrt")
    expect_choice("tune", tune, "none", "auto", "full")
    find_cuda_libraries()
    return _native.make_options(
        target=target,
        device=0 if device is None else _count("device", device, 2**15),
        tune=tune,
        threads=0 if threads is None else _count("threads", threads, 2**15),
        workspace=None if workspace is None else _count("workspace", workspace, 2**63),
        cache_dir="" if cache_dir is None else path_text("cache_dir", cache_dir),
        log_level=log.level,
    )
