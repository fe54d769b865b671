"""Compares an engine with its framework over a whole data set."""

import copy
import dataclasses
import json
import math
import os
import sys
import time
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from tensorkiln import _native
from tensorkiln._engine import Engine, expect_engine
from tensorkiln._errors import InputError
from tensorkiln._host import is_array, is_torchs, to_host
from tensorkiln._options import expect_choice
from tensorkiln._other_side import OtherSide, other_side
from tensorkiln._page import Report
from tensorkiln._samples import Batch, open_batches

#: Into how many parts a data set is dealt, for the interval of the user's metric.
_PARTS = 10


class Metric(Protocol):
    """An attribute `higher_is_better = False` marks a loss."""

    def update(self, outputs: Any, labels: Any, /) -> object: ...
    def compute(self) -> Any: ...


@dataclasses.dataclass(frozen=True)
class MetricReport:
    name: str
    engine: float
    reference: float
    difference: float
    #: The 95% confidence interval of the difference, if there were samples enough for one.
    interval: tuple[float, float] | None


@dataclasses.dataclass(frozen=True)
class SampleReport:
    index: int
    name: str
    error: float
    label: int | None
    engine_class: int | None
    reference_class: int | None


@dataclasses.dataclass(frozen=True, repr=False)
class Evaluation(Report):
    """What `evaluate` found. It prints as tables."""

    ok: bool
    reference: str
    self_check: bool
    samples: int
    #: By name. The first is the one that is judged.
    metrics: dict[str, MetricReport]
    #: The share of predicted classes that are the same, if the output has classes.
    agreement: float | None
    mean_error: float
    largest_error: float
    worst: list[SampleReport]
    #: A sentence for each threshold that is passed.
    failures: list[str]
    #: As the command's `--json` prints it.
    json: str
    text: str

    def _finding(self) -> tuple[str, object]:
        return "evaluation", json.loads(self.json)

    def __repr__(self) -> str:
        return self.text.rstrip()


def evaluate(
    engine: Engine,
    model: object,
    dataset: object,
    metric: str | Metric = "top1",
    reference: object = None,
    *,
    max_drop: float = 0.01,
    min_agreement: float = 0.0,
    output: str | None = None,
    batch_size: int | None = None,
    worst: int = 10,
    progress: bool | None = None,
    params: object = None,
    outputs: Sequence[str] | None = None,
) -> Evaluation:
    """Streams a data set through the engine and its framework, and compares their metrics.

    Args:
        engine: What was built from the model, now or earlier.
        model: As for `compile`. It may be None if there is a `reference`, or for a self-check.
        dataset: An iterable of `(inputs, label)` or `Sample`, each a batch or one sample; an
            `ImageFolder`; or the path of such a folder or of a `.npz` file.
        metric: "top1", "top5", or an object with `update(outputs, labels)` and `compute()`, of
            which each side gets a copy.
        reference: By default PyTorch or ONNX Runtime, or else a self-check. It may be "self" for
            that, a function to call as the model, or recorded outputs: arrays or a file of them.
        max_drop: How much worse the engine's metric may be before the result is not `ok`.
        min_agreement: The least share of predictions that must be the same.
        output: The name of the output with the scores; by default the first.
        batch_size: For a file, or single samples. By default it suits the engine.
        worst: How many of the worst samples to keep.
        progress: Whether to show a bar on standard error; by default on a terminal.
        params: MXNet's weights, as for `compile`.
        outputs: Where the graph was cut, if it was.
    """
    expect_engine(engine)
    batches, total = open_batches(engine, dataset, batch_size)
    other = other_side(engine, model, reference, params, outputs)
    tally = Tally(engine, other, metric, max_drop, min_agreement, output, worst)
    runner = _native.HostRunner(engine._model)
    shows = sys.stderr.isatty() if progress is None else progress
    shown = 0.0
    for batch in batches:
        tally.add(batch, runner.run_samples(list(map(to_host, batch.tensors))), other.run(batch))
        if shows and time.monotonic() > shown + 0.1:
            shown = time.monotonic()
            print(f"\r{tally.progress(total)}", end="", file=sys.stderr, flush=True)
    if shows:
        print(f"\r{tally.progress(total)}", file=sys.stderr, flush=True)
    other.expect_end()
    return tally.finish()


class Tally:
    """Both sides' score over the batches so far."""

    def __init__(
        self,
        engine: Engine,
        other: OtherSide,
        metric: str | Metric,
        max_drop: float,
        min_agreement: float,
        output: str | None,
        worst: int,
    ) -> None:
        self._own = None if isinstance(metric, str) else _UsersMetric(engine, metric)
        if self._own is None:
            expect_choice("metric", metric, "top1", "top5")
        try:
            self._evaluation = _native.Evaluation(
                engine._model,
                metric if isinstance(metric, str) else "",
                output or "",
                max_drop,
                min_agreement,
                worst,
                os.fsencode(other.name),
                other.is_self_check,
            )
        except TypeError as error:
            raise InputError(
                "max_drop and min_agreement must be numbers, worst an integer and output a name; "
                f"got {max_drop!r}, {min_agreement!r}, {worst!r} and {output!r}"
            ) from error

    def add(self, batch: Batch, ours: list[Any], theirs: list[Any]) -> None:
        labels = None if self._own is not None else _class_labels(batch.labels)
        self._evaluation.add(batch.count, ours, theirs, labels, batch.names)
        if self._own is not None:
            self._own.update(batch, ours, theirs)

    def progress(self, total: int) -> str:
        return self._evaluation.progress(total)

    def finish(self) -> Evaluation:
        if self._own is not None:
            self._own.report_to(self._evaluation)
        return _parse(*self._evaluation.finish())


def _class_labels(labels: object) -> object:
    if labels is None or is_array(labels):
        return None if labels is None else to_host(labels)
    try:
        return to_host(np.asarray(labels))
    except (InputError, ValueError) as error:
        raise InputError(f"top1 and top5 need numbers as labels; got {labels!r:.80}") from error


class _UsersMetric:
    """Each side has a copy for the whole data set, and one for each part of it."""

    def __init__(self, engine: Engine, metric: Metric) -> None:
        if isinstance(metric, type) or not all(
            callable(getattr(metric, name, None)) for name in ("update", "compute")
        ):
            raise InputError(
                f"metric must be top1, top5, or an object with update and compute; got {metric!r}"
            )
        self._engine, self._metric = engine, metric
        self._whole = self._pair()
        self._parts: dict[int, tuple[Metric, Metric]] = {}
        self._dealt = 0

    def _pair(self) -> tuple[Metric, Metric]:
        return copy.deepcopy(self._metric), copy.deepcopy(self._metric)

    def update(self, batch: Batch, ours: list[Any], theirs: list[Any]) -> None:
        labels = batch.labels
        if is_torchs(batch.tensors[0]):
            torch, device = sys.modules["torch"], batch.tensors[0].device
            ours, theirs = ([torch.from_numpy(a).to(device) for a in s] for s in (ours, theirs))
            labels = torch.from_numpy(labels) if isinstance(labels, np.ndarray) else labels
        self._update(self._whole, ours, theirs, labels)

        lengths = {each.shape[0] if each.shape else -1 for each in [*ours, *theirs]}
        if isinstance(labels, list) or (is_array(labels) and labels.shape):
            lengths.add(len(labels))
        elif labels is not None:
            lengths.add(-1)
        if lengths != {batch.count}:  # It cannot be taken apart, so one part gets it all.
            self._update(self._part(self._dealt), ours, theirs, labels)
            self._dealt += 1
            return
        for first in range(min(batch.count, _PARTS)):
            rows = slice(first, None, _PARTS)
            self._update(
                self._part(self._dealt + first),
                [each[rows] for each in ours],
                [each[rows] for each in theirs],
                None if labels is None else labels[rows],
            )
        self._dealt += batch.count

    def _part(self, number: int) -> tuple[Metric, Metric]:
        if number % _PARTS not in self._parts:
            self._parts[number % _PARTS] = self._pair()
        return self._parts[number % _PARTS]

    def _update(
        self, pair: tuple[Metric, Metric], ours: list[Any], theirs: list[Any], labels: object
    ) -> None:
        for metric, flat in zip(pair, (ours, theirs), strict=True):
            metric.update(self._engine._signature.nest(flat), labels)

    def report_to(self, evaluation: _native.Evaluation) -> None:
        if not self._parts:
            return
        try:
            differences = [_value(a) - _value(b) for a, b in self._parts.values()]
        except (ArithmeticError, ValueError):  # A part may be too small for the metric.
            differences = []
        evaluation.add_metric(
            type(self._metric).__name__,
            _value(self._whole[0]),
            _value(self._whole[1]),
            getattr(self._metric, "higher_is_better", True) is not False,
            differences,
        )


def _value(metric: Metric) -> float:
    result = metric.compute()
    try:
        return float(result)
    except (TypeError, ValueError) as error:
        raise InputError(f"a metric's compute must give one number; got {result!r:.80}") from error


def _parse(text: bytes, stored: bytes) -> Evaluation:
    """JSON has null for an infinite error, and for a metric that is no number."""
    found = json.loads(stored)

    def number(value: float | None, otherwise: float = math.inf) -> float:
        return otherwise if value is None else value

    metrics = [
        MetricReport(
            each["name"],
            number(each["engine"], math.nan),
            number(each["reference"], math.nan),
            number(each["difference"], math.nan),
            each["interval"] and tuple(each["interval"]),
        )
        for each in found["metrics"]
    ]
    return Evaluation(
        found["ok"],
        found["reference"],
        found["self_check"],
        found["samples"],
        {metric.name: metric for metric in metrics},
        found["agreement"],
        number(found["mean_error"]),
        number(found["largest_error"]),
        [SampleReport(**{**each, "error": number(each["error"])}) for each in found["worst"]],
        found["failures"],
        stored.decode(),
        text.decode(errors="replace"),
    )
