"""Capture from PyTorch. It imports PyTorch, so import it only once a model needs it."""

from tensorkiln._torch.check import check_engine
from tensorkiln._torch.pipeline import import_source, open_source

__all__ = ["check_engine", "import_source", "open_source"]
