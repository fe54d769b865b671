"""Compares an engine with its framework over a whole data set."""

import copy
import dataclasses
import json
import math
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from tensorkiln import _native, _onnx_runtime
from tensorkiln._engine import Engine
from tensorkiln._errors import InputError
from tensorkiln._files import is_file_model, open_file_model, pytorch_output_names
from tensorkiln._host import arrays_in, is_array, is_torchs, to_host
from tensorkiln._log import Log
from tensorkiln._options import expect_choice
from tensorkiln._page import Report
from tensorkiln._samples import Batch, open_batches
from tensorkiln._verify import expect_engine, is_self_check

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


@dataclasses.dataclass(frozen=True)
class _OtherSide:
    name: str
    run: Callable[[Batch], list[Any]]
    expect_end: Callable[[], None] = lambda: None
    is_self_check: bool = False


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
    own = None if isinstance(metric, str) else _UsersMetric(engine, metric)
    if own is None:
        expect_choice("metric", metric, "top1", "top5")
    batches, total = open_batches(engine, dataset, batch_size)
    other = _other_side(engine, model, reference, params, outputs)
    try:
        evaluation = _native.Evaluation(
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

    runner = _native.HostRunner(engine._model)
    shows = sys.stderr.isatty() if progress is None else progress
    shown = 0.0
    for batch in batches:
        ours = runner.run_samples(list(map(to_host, batch.tensors)))
        theirs = other.run(batch)
        labels = None if own is not None else _class_labels(batch.labels)
        evaluation.add(batch.count, ours, theirs, labels, batch.names)
        if own is not None:
            own.update(batch, ours, theirs)
        if shows and time.monotonic() > shown + 0.1:
            shown = time.monotonic()
            print(f"\r{evaluation.progress(total)}", end="", file=sys.stderr, flush=True)
    if shows:
        print(f"\r{evaluation.progress(total)}", file=sys.stderr, flush=True)
    other.expect_end()
    if own is not None:
        own.report_to(evaluation)
    return _parse(*evaluation.finish())


def _class_labels(labels: object) -> object:
    if labels is None or is_array(labels):
        return None if labels is None else to_host(labels)
    try:
        return to_host(np.asarray(labels))
    except (InputError, ValueError) as error:
        raise InputError(f"top1 and top5 need numbers as labels; got {labels!r:.80}") from error


def _other_side(
    engine: Engine, model: Any, reference: Any, params: object, outputs: Sequence[str] | None
) -> _OtherSide:
    if callable(reference):
        return _OtherSide("the given reference", _calling(engine, reference))
    if reference is not None and not is_self_check(reference):
        return _recorded(engine, reference)
    if model is None or (not is_file_model(model) and reference is not None):
        return _self_check(engine, b"", _native.ImportOptions())
    if not is_file_model(model):
        pytorch_output_names(params, outputs, None)
        from tensorkiln._torch.reference import as_function

        return _OtherSide("PyTorch", _calling(engine, as_function(model)))

    file = open_file_model(model, None, None, None, params, outputs, None, len(engine.inputs))
    if reference is None and file.onnx is not None:
        try:
            run = _onnx_runtime.as_function(file.onnx, engine, file.how.outputs)
            return _OtherSide(
                _onnx_runtime.NAME, _in_batches(engine, lambda _, arrays: run(arrays))
            )
        except _onnx_runtime.CannotRunError as error:
            Log(None)("warning", f"This is a self-check, as ONNX Runtime cannot be used: {error}")
    return _self_check(engine, file.path, file.how)


def _self_check(engine: Engine, path: bytes, how: _native.ImportOptions) -> _OtherSide:
    model = _native.UnoptimisedModel(engine._model, path, how)
    return _OtherSide(
        model.name, lambda batch: model.run(list(map(to_host, batch.tensors))), is_self_check=True
    )


def _in_batches(
    engine: Engine, run: Callable[[Batch, list[Any]], list[object]]
) -> Callable[[Batch], list[Any]]:
    """A model may take no other batches than its engine does."""
    return lambda batch: _native.run_in_batches(
        engine._model, list(map(to_host, batch.tensors)), lambda arrays: run(batch, arrays)
    )


def _calling(engine: Engine, function: Callable[..., Any]) -> Callable[[Batch], list[Any]]:
    def run(batch: Batch, arrays: list[Any]) -> list[object]:
        tensors = [
            sys.modules["torch"].from_numpy(array).to(own) if is_torchs(own) else array
            for array, own in zip(arrays, batch.tensors, strict=True)
        ]
        return list(map(to_host, arrays_in(batch.call(function, tensors))))

    return _in_batches(engine, run)


def _recorded(engine: Engine, reference: Any) -> _OtherSide:
    if isinstance(reference, str | os.PathLike):
        file = _native.RecordedOutputs(os.fsencode(reference), engine._model)
        name = f"the recording {os.fsdecode(reference)}"
        return _OtherSide(name, lambda batch: file.take(batch.count), file.expect_end)
    names = [port.name for port in engine.outputs]
    if isinstance(reference, Mapping) and all(name in reference for name in names):
        reference = [reference[name] for name in names]
    arrays = arrays_in(reference)
    if len(arrays) != len(names) or not all(each.shape for each in arrays):
        raise InputError(
            f"reference must be a function, a path, or an array of all samples for each of {names}"
        )
    taken = 0

    def expect(condition: bool) -> None:
        if not condition:
            raise InputError(
                f"the reference has outputs for {len(arrays[0])} samples, which is not the number "
                "in the data set"
            )

    def take(batch: Batch) -> list[Any]:
        nonlocal taken
        taken += batch.count
        expect(all(len(each) >= taken for each in arrays))
        return [_native.to_array(to_host(each[taken - batch.count : taken])) for each in arrays]

    return _OtherSide("the recording", take, lambda: expect(len(arrays[0]) == taken))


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
