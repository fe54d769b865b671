"""Joins calls into batches, where that cannot change their results."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tensorkiln import _native
from tensorkiln._engine import Engine
from tensorkiln._errors import InputError
from tensorkiln.ray._arrays import Array, expect_shape

#: The flat inputs of one call, or its flat outputs.
Call = list[Array]

_MOST_TRIAL_ROWS = 8
_NARROW = frozenset({"float16", "bfloat16", "int8"})


class Batcher:
    """Calls share a batch only if all their sizes but the first are equal. Nothing is padded."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._runner = _native.HostRunner(engine._model)
        self._running = threading.Lock()
        #: Why each call must run by itself, if it must. The search itself runs rows.
        self.obstacle = ""
        self.obstacle = self._find_obstacle()

    def check(self, call: Call) -> None:
        for array, port in zip(call, self.engine.inputs, strict=True):
            expect_shape(array, port, has_rows=not self.obstacle)
        if not self.obstacle and len(counts := {len(array) for array in call}) > 1:
            raise InputError(f"the inputs must have as many rows as each other; got {counts}")

    def run(self, calls: Sequence[Call]) -> list[tuple[Call | InputError, int]]:
        """For each checked call, its outputs or its own error, and how many calls ran with it."""
        groups = defaultdict(list)
        for index, call in enumerate(calls):
            groups[index if self.obstacle else tuple(each.shape[1:] for each in call)].append(index)
        results: dict[int, tuple[Call | InputError, int]] = {}
        for group in groups.values():
            results.update(zip(group, self._run_alike([calls[i] for i in group]), strict=True))
        return [results[index] for index in range(len(calls))]

    def exercise(self) -> None:
        """Raises if the engine or its device has failed."""
        try:
            self._call(self._made_up(seed=0, rows=None if self.obstacle else 1))
        except InputError:
            return  # The engine works, and has refused made-up numbers.

    def _run_alike(self, calls: list[Call]) -> list[tuple[Call | InputError, int]]:
        try:
            if len(calls) == 1:
                return [(self._call(calls[0]), 1)]
            outputs = self._call([np.concatenate(each) for each in zip(*calls, strict=True)])
        except InputError as error:
            if len(calls) == 1:
                return [(error, 1)]
            return [self._run_alike([call])[0] for call in calls]
        ends = itertools.pairwise(itertools.accumulate((len(c[0]) for c in calls), initial=0))
        return [([each[begin:end] for each in outputs], len(calls)) for begin, end in ends]

    def _call(self, inputs: Call) -> Call:
        with self._running:
            run = self._runner.run if self.obstacle else self._runner.run_samples
            return list(run(list(inputs)))

    def _find_obstacle(self) -> str:
        inputs, outputs = self.engine.inputs, self.engine.outputs
        for port in (*inputs, *outputs):
            if not port.shape or port.shape[0] != inputs[0].shape[0]:
                return f"'{port.name}' has no row for each sample"
        try:
            return self._try_rows()
        except InputError as error:
            return f"its rows could not be shown to be independent: {error}"

    def _try_rows(self) -> str:
        """The first axis may be time, or be summed over. So a row gets other neighbours, another
        place and a batch of its own, and its result must stay."""
        most = self.engine._model.inputs()[0][2][0][1]
        rows = min(max(most, 2), _MOST_TRIAL_ROWS)
        first, second = self._made_up(seed=1, rows=rows), self._made_up(seed=2, rows=rows)
        trials = [
            first,
            second,
            [np.concatenate([a[:1], b[1:]]) for a, b in zip(first, second, strict=True)],
            [np.roll(each, 1, axis=0) for each in first],
            [each[:1] for each in first],
        ]
        # Another place or size may get another kernel, which rounds in its own way.
        is_exact = self.engine.device == "cpu" and not _NARROW & {*self.engine.plan.precisions}
        rounding = 1e-3 if is_exact else 0.05
        results = zip(self.engine.outputs, *map(self._call, trials), strict=True)
        for port, a, b, mixed, moved, alone in results:
            if not len(a) == len(b) == len(mixed) == len(moved) == rows:
                return f"'{port.name}' has no row for each sample"
            if not (_is_same(mixed[:1], a[:1]) and _is_same(mixed[1:], b[1:])):
                return f"a row of '{port.name}' depends on the other rows"
            if not _is_near(moved, np.roll(a, 1, axis=0), rounding):
                return f"a row of '{port.name}' depends on its place in the batch"
            if not _is_near(alone, a[:1], rounding):
                return f"a row of '{port.name}' depends on the number of rows"
        return ""

    def _made_up(self, seed: int, rows: int | None) -> Call:
        """Floats from 0 to 1, and else 0 or 1, suit most functions, masks and indices."""
        generator = np.random.default_rng(seed)
        call = []
        for _, dtype, axes in self.engine._model.inputs():
            shape = [tuned for _, _, tuned in axes]
            values = generator.uniform(0.01, 0.99, [rows, *shape[1:]] if rows else shape)
            if np.dtype(dtype).kind != "f":
                # Rows of few elements must differ too, between the seeds 1 and 2.
                is_small = values.size <= 8 * (rows or 1)
                values = np.full_like(values, seed % 2) if is_small else values.round()
            call.append(np.asarray(values, dtype))
        return call


def _is_same(a: Array, b: Array) -> bool:
    """The same kernels ran on the same row, but a GPU's sums may be taken in another order."""
    if a.shape != b.shape or a.dtype.kind != "f":
        return bool(np.array_equal(a, b))
    largest = float(np.abs(a[np.isfinite(a)]).max(initial=0))
    return bool(np.allclose(a, b, rtol=0, atol=8 * np.finfo(a.dtype).eps * largest, equal_nan=True))


def _is_near(a: Array, b: Array, share: float) -> bool:
    """Floats differ by at most that share of the largest; of other elements, that share differs."""
    if a.shape != b.shape:
        return False
    if a.dtype.kind != "f":
        return bool(np.count_nonzero(a != b) <= share * a.size)
    largest = float(np.abs(a[np.isfinite(a)]).max(initial=0))
    return bool(np.allclose(a, b, rtol=0, atol=share * largest, equal_nan=True))
