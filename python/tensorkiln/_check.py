"""The comparison that follows a build from an ONNX or MXNet model."""

import functools
from collections.abc import Callable
from typing import Any

from tensorkiln import _native, _onnx_runtime
from tensorkiln._engine import Engine
from tensorkiln._files import FileModel
from tensorkiln._host import is_array, to_host
from tensorkiln._log import Log


def check_file_engine(engine: Engine, file: FileModel, log: Log) -> None:
    given = [
        file.examples.get(port.name, file.examples.get(position))
        for position, port in enumerate(engine.inputs)
    ]
    has_values = all(is_array(each) and not getattr(each, "is_meta", False) for each in given)
    examples = list(map(to_host, given)) if has_values else None

    @functools.cache
    def session() -> Callable[[list[Any]], list[object]]:
        assert file.onnx is not None
        return _onnx_runtime.as_function(file.onnx, engine, file.how.outputs)

    def run(inputs: list[Any]) -> list[object] | None:
        try:
            return session()(inputs)
        except _onnx_runtime.CannotRunError as error:
            log("info", f"{_onnx_runtime.NAME} cannot check the engine: {error}")
            return None

    # It gets no made-up inputs: an integer division by 0 there would end the process.
    framework = run if file.onnx is not None and examples else None
    _native.check_file(engine._model, file.path, file.how, examples, _onnx_runtime.NAME, framework)
