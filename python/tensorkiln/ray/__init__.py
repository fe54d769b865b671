"""Engines on Ray: batch inference, evaluation and serving. See docs/deployment.md."""

try:
    import ray.data
    import ray.serve  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"tensorkiln.ray needs Ray; install 'tensorkiln[ray]' ({error})", name=error.name
    ) from error

from tensorkiln.ray._cluster import connect
from tensorkiln.ray._evaluate import evaluate
from tensorkiln.ray._predict import predict
from tensorkiln.ray._serve import Server, deployment, serve

__all__ = ["Server", "connect", "deployment", "evaluate", "predict", "serve"]
