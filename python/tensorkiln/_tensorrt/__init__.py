"""The adapter to the `tensorrt` and `tensorrt_rtx` packages. The native target calls it."""

from tensorkiln._tensorrt.adapter import find_adapter
from tensorkiln._tensorrt.job import Job

__all__ = ["Job", "find_adapter"]
