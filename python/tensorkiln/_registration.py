"""Offers the backend to `torch.compile` when the package runs from source, with no entry point."""

import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_REGISTRY = "torch._dynamo.backends.registry"


def offer_backend() -> None:
    """It imports no PyTorch: if the registry of backends is not loaded yet, it waits for that."""
    if _REGISTRY in sys.modules:
        _register(sys.modules[_REGISTRY])
    else:
        sys.meta_path.insert(0, _RegistryWatcher())


class _RegistryWatcher:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _REGISTRY:
            return None
        # A new list, because other threads may be walking the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        spec = importlib.util.find_spec(name)
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == _REGISTRY:
                    _register(module)

            loader.exec_module = execute_and_register
        return spec


def _register(registry: ModuleType) -> None:
    from importlib.metadata import entry_points

    # PyTorch refuses a name that is registered twice.
    if not entry_points(group="torch_dynamo_backends", name="tensorkiln"):
        registry.register_backend(_compile_graph, name="tensorkiln")


def _compile_graph(*args: Any, **kwargs: Any) -> Any:
    from tensorkiln._torch.backend import compile_graph

    return compile_graph(*args, **kwargs)
