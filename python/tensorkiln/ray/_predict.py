"""Batch inference through Ray Data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import ray.data

from tensorkiln._engine import Engine
from tensorkiln._errors import InputError
from tensorkiln.ray._arrays import Array, as_type
from tensorkiln.ray._batcher import Batcher, Call
from tensorkiln.ray._cluster import connect
from tensorkiln.ray._datasets import Columns, Rows, expect_columns, input_columns, map_on_workers
from tensorkiln.ray._shipment import Plugins, Shipment


def predict(
    engine: Engine,
    dataset: Rows,
    *,
    columns: Columns = None,
    batch_size: int | None = None,
    workers: int | None = None,
    threads: int = 1,
    gpus: float | None = None,
    plugins: Plugins = None,
) -> ray.data.Dataset:
    """A lazy data set with the same rows in the same order, and outputs in place of the inputs.

    Args:
        engine: Each worker loads a copy, and tunes it for its own device.
        dataset: A Ray data set, or an iterable of rows. A row is one sample without the batch axis,
            or else one whole call.
        columns: The column of each input whose name is not its column's; or of the only input.
        batch_size: How many rows a worker takes at once. By default it suits the engine.
        workers: By default Ray adds them while there is work and room.
        threads: The CPU cores of each worker.
        gpus: Each worker's share of a GPU. By default 1 if the engine is for a GPU and the cluster
            has one. With 0, it runs on the CPU.
        plugins: As for `load`. Every node must have them at these paths.
    """
    connect()
    shipment = Shipment.of(engine, threads, gpus, plugins)
    arguments = (input_columns(engine, columns),)
    return map_on_workers(dataset, Predict, arguments, engine, shipment, batch_size, workers)


class Predict:
    def __init__(self, shipment: Shipment, columns: list[str]) -> None:
        self._engine = shipment.open()
        self._batcher = Batcher(self._engine)
        self._columns = columns

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        expect_columns(batch, self._columns)
        result = {name: column for name, column in batch.items() if name not in self._columns}
        for port in self._engine.outputs:
            if port.name in result:
                raise InputError(f"the output '{port.name}' would replace a column; rename that")
        ports = self._engine.inputs
        rows = [
            [as_type(value, port) for value, port in zip(row, ports, strict=True)]
            for row in zip(*(batch[name] for name in self._columns), strict=True)
        ]
        outputs = self._run(rows)
        for index, port in enumerate(self._engine.outputs):
            result[port.name] = _as_column([row[index] for row in outputs])
        return result

    def _run(self, rows: list[Call]) -> list[Call]:
        are_samples = rows[0][0].ndim == len(self._engine.inputs[0].shape) - 1
        if are_samples and self._batcher.obstacle:
            raise InputError(
                f"each row must be a whole call, with all of the engine's axes, since "
                f"{self._batcher.obstacle}"
            )
        calls = [[each[None] for each in row] for row in rows] if are_samples else rows
        for call in calls:
            self._batcher.check(call)
        outputs = []
        for result, _ in self._batcher.run(calls):
            if isinstance(result, InputError):
                raise result
            outputs.append([each[0] for each in result] if are_samples else result)
        return outputs


def _as_column(values: list[Array]) -> Array | list[Array]:
    return np.stack(values) if len({each.shape for each in values}) == 1 else values
