"""`evaluate` over a Ray data set. Workers run both sides, and this process keeps the score."""

import dataclasses
import itertools
import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorkiln import _native
from tensorkiln._engine import Engine
from tensorkiln._errors import Error, InputError
from tensorkiln._evaluate import Evaluation, Metric, Tally
from tensorkiln._other_side import is_recording, other_side
from tensorkiln._samples import Batch, Sample, open_batches
from tensorkiln.ray._arrays import as_type
from tensorkiln.ray._cluster import connect
from tensorkiln.ray._datasets import Columns, Rows, expect_columns, input_columns, map_on_workers
from tensorkiln.ray._shipment import Plugins, Shipment


def evaluate(
    engine: Engine,
    model: object,
    dataset: Rows,
    metric: str | Metric = "top1",
    reference: object = None,
    *,
    columns: Columns = None,
    label: str | None = "label",
    name: str | None = None,
    batch_size: int | None = None,
    workers: int | None = None,
    threads: int = 1,
    gpus: float | None = None,
    plugins: Plugins = None,
    max_drop: float = 0.01,
    min_agreement: float = 0.0,
    output: str | None = None,
    worst: int = 10,
    params: object = None,
    outputs: Sequence[str] | None = None,
) -> Evaluation:
    """The report of `tensorkiln.evaluate`, for a data set with one sample in each row.

    The model and a reference function are pickled; a model's path must be readable on every node.
    The metric stays in this process, and gets NumPy arrays. Options that are not below are those
    of `predict` and of `tensorkiln.evaluate`.

    Args:
        label: The column of the labels, or None if there are none.
        name: The column that names the worst samples.
    """
    connect()
    shipment = Shipment.of(engine, threads, gpus, plugins)
    model, params = _absolute(model), _absolute(params)
    other = other_side(engine, model, reference, params, outputs)
    tally = Tally(engine, other, metric, max_drop, min_agreement, output, worst)
    is_recorded = is_recording(reference)
    side = None if is_recorded else (model, reference, params, outputs)
    arguments = (input_columns(engine, columns), label, name, side, other.name)
    results = map_on_workers(dataset, Compare, arguments, engine, shipment, batch_size, workers)
    for row in results.iter_rows():
        result = pickle.loads(row["result"])
        if isinstance(result, Error):
            raise result
        batch, ours, theirs = result
        tally.add(batch, ours, other.run(batch) if is_recorded else theirs)
    other.expect_end()
    return tally.finish()


def _absolute(path: object) -> object:
    return os.path.abspath(path) if isinstance(path, str | os.PathLike) else path


class Compare:
    def __init__(
        self,
        shipment: Shipment,
        columns: list[str],
        label: str | None,
        name: str | None,
        side: tuple[Any, Any, Any, Any] | None,
        side_name: str,
    ) -> None:
        self._engine = shipment.open()
        self._runner = _native.HostRunner(self._engine._model)
        self._columns, self._label, self._name = columns, label, name
        self._other = None if side is None else other_side(self._engine, *side)
        if self._other is not None and self._other.name != side_name:
            raise InputError(f"this worker would compare with {self._other.name}, not {side_name}")

    def __call__(self, rows: Mapping[str, Any]) -> dict[str, Any]:
        """Our errors travel as results, as Ray Data would wrap them in its own."""
        try:
            results: list[object] = list(self._compare(rows))
        except Error as error:
            results = [error]
        return {"result": np.array([pickle.dumps(each) for each in results], object)}

    def _compare(self, rows: Mapping[str, Any]) -> Iterator[tuple[Batch, list[Any], object]]:
        expect_columns(rows, [*self._columns, *filter(None, (self._label, self._name))])
        samples = list(self._samples(rows))
        for batch in open_batches(self._engine, samples, len(samples))[0]:
            ours = self._runner.run_samples(batch.tensors)
            theirs = self._other and self._other.run(batch)
            # Of the inputs, the score needs only their number.
            counted = [np.empty((batch.count, 0))]
            yield dataclasses.replace(batch, args=(), kwargs={}, tensors=counted), ours, theirs

    def _samples(self, rows: Mapping[str, Any]) -> Iterator[Sample]:
        ports = self._engine.inputs
        labels, names = (
            rows[each] if each else itertools.repeat(None) for each in (self._label, self._name)
        )
        inputs = zip(*(rows[each] for each in self._columns), strict=True)
        for values, label, name in zip(inputs, labels, names, strict=False):
            arrays = [as_type(value, port) for value, port in zip(values, ports, strict=True)]
            args, kwargs = self._engine._signature.unflatten(arrays)
            yield Sample(args, label, kwargs, None if name is None else str(name))
