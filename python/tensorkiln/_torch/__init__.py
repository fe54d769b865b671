"""Capture from PyTorch. Only `compile` imports this package, and with it `torch`."""

from tensorkiln._torch.check import check_engine
from tensorkiln._torch.pipeline import import_source, open_source

__all__ = ["check_engine", "import_source", "open_source"]
