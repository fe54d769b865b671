"""An engine on its way to Ray's workers."""

import dataclasses
import os
from collections.abc import Iterable
from typing import Any

import ray

from tensorkiln._api import load
from tensorkiln._contents import as_file, contents_of
from tensorkiln._engine import Engine
from tensorkiln._errors import InputError
from tensorkiln._options import FilePath, path_text
from tensorkiln._verify import expect_engine

Plugins = Iterable[FilePath] | FilePath | None


@dataclasses.dataclass(frozen=True)
class Shipment:
    #: The engine file's bytes, or a reference to them in Ray's object store.
    contents: Any
    target: str
    threads: int
    gpus: float
    plugins: list[str]

    @classmethod
    def of(cls, engine: Engine, threads: int, gpus: float | None, plugins: Plugins) -> "Shipment":
        expect_engine(engine)
        expect_count("threads", threads)
        if not engine.inputs:
            raise InputError("the engine has no inputs, so there is nothing to send it")
        for port in engine.inputs:
            if port.dtype == "bfloat16":
                raise InputError(
                    f"input '{port.name}' is bfloat16, which NumPy and so Ray cannot carry; "
                    'compile the FP32 model with precision="bf16"'
                )
        is_for_gpu = engine.device != "cpu"
        if gpus is None:
            gpus = int(is_for_gpu and "GPU" in ray.cluster_resources())
        if not isinstance(gpus, int | float) or not 0 <= gpus <= 1:
            raise InputError(f"gpus must be a worker's share of one GPU, from 0 to 1; got {gpus!r}")
        target = "cpu" if not gpus else "auto" if is_for_gpu else "cuda"
        paths = [plugins] if isinstance(plugins, str | os.PathLike) else plugins or ()
        libraries = [os.path.abspath(path_text("a plugin", path)) for path in paths]
        return cls(contents_of(engine._model), target, threads, gpus, libraries)

    def stored(self) -> "Shipment":
        """Each node then fetches the bytes once. They last only as long as this process."""
        return dataclasses.replace(self, contents=ray.put(self.contents))

    def resources(self) -> dict[str, Any]:
        return {"num_cpus": self.threads, "num_gpus": self.gpus}

    def open(self) -> Engine:
        contents = self.contents if isinstance(self.contents, bytes) else ray.get(self.contents)
        with as_file(contents) as path:
            return load(path, target=self.target, threads=self.threads, plugins=self.plugins)


def expect_count(name: str, value: object) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise InputError(f"{name} must be 1 or more; got {value!r}")
