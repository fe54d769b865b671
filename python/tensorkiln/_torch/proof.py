"""Proves that one export of a model serves all of its ranges.

Export follows the model's branches for one example, and notes the conditions on sizes under which
it would go the same way. It also assumes, without a note, that no size is 1. So where a condition
fails or a size is 1, the model is exported again, and must do the same there. That export has
conditions of its own, and so on until every point is covered.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable
from typing import Any

import torch

from tensorkiln._errors import Error, UnsupportedError
from tensorkiln._shapes import Axis, Ranges
from tensorkiln._torch.fingerprint import Difference, Trace, compare
from tensorkiln._torch.formulas import Values, evaluate, variables_in
from tensorkiln._torch.nodes import input_nodes
from tensorkiln._torch.origins import Place, origin_of
from tensorkiln._torch.regions import Region
from tensorkiln._torch.sizes import expression_of
from tensorkiln._torch.source import Capture, Source, examples_at

Export = Callable[[list[torch.Tensor], Collection[Axis]], Capture]

# A condition that fails for more sizes than this is named as a limit of the program.
_MOST_EXCEPTIONS = 8
# For each combination of ranges that may be 1.
_MOST_EXPORTS = 8
_MOST_COMPARISONS = 32


def input_sizes(capture: Capture) -> dict[Axis, Any]:
    return {
        (position, axis): size
        for position, node in enumerate(input_nodes(capture.program))
        for axis, size in enumerate(node.meta["val"].shape)
    }


@dataclasses.dataclass(eq=False)
class _Case:
    """An export, and where it is what the model does."""

    trace: Trace
    point: Values
    #: That each axis has the size which the export gives it, and no symbol is 1.
    premises: list[str]
    #: PyTorch's conditions, each with its expression and the line that asked.
    guards: dict[str, tuple[Any, Place | None]]
    fixed_axes: int

    def conditions(self) -> list[str]:
        return [*self.premises, *self.guards]


class Proof:
    def __init__(
        self, source: Source, export: Export, ranges: Ranges, capture: Capture, at: Values
    ) -> None:
        """`at` has the size of each range, by name, for which `capture` was exported."""
        self._source, self._export, self._ranges = source, export, ranges
        dims = {dim.name: dim for dim in ranges.values()}
        self._variables = {name: f"n{index}" for index, name in enumerate(dims)}
        self._whole = Region.of({self._variables[name]: dim.sizes() for name, dim in dims.items()})
        self._first = self._case(capture, {self._variables[name]: at[name] for name in dims})
        self._cases = [self._first]
        self._general = self._first

    def run(self, may_change_export: bool = True) -> Capture:
        """The export that serves all. It is not the first if that one's sizes were special."""
        try:
            self._cover()
        except Error:
            if not may_change_export or not self._cover_with_another():
                raise
        return self._general.trace.capture

    def point(self) -> dict[str, int]:
        """Where the export that serves all was made."""
        return {name: self._general.point[each] for name, each in self._variables.items()}

    def rests_on_false_conditions(self) -> bool:
        """Whether that export assumes something that fails for more than a few sizes."""
        return self._general is not self._first or any(map(self._often_fails, self._first.guards))

    def _cover_with_another(self) -> bool:
        for case in self._cases:  # Each attempt may add some.
            if case is not self._first and not case.fixed_axes:
                self._general = case
                with contextlib.suppress(Error):
                    for other in self._cases:
                        self._compare(other, other.point)
                    self._cover()
                    return True
        return False

    def _cover(self) -> None:
        general = self._general
        # Under each of these lists of conditions, the general export is right.
        proven = [general.conditions()]
        pending = [self._whole]
        while pending:
            region: Region | None = pending.pop()
            assert region is not None
            point = region.point(general.point)
            conditions = next((each for each in proven if _hold(each, point)), None)
            if conditions is None:
                if len(proven) > _MOST_COMPARISONS * 2 ** len(self._variables):
                    raise self._too_many_cases(point)
                case = self._case_at(point)
                conditions = [*case.conditions(), *sorted(self._compare(case, point))]
                proven.append(conditions)
            # Those on one range come first, since several are only tried on a grid.
            for condition in sorted(conditions, key=lambda each: len(variables_in(each))):
                region, rest = region.split(condition) if region else (None, None)
                pending += [rest] if rest else []
        # A model can also tell a symbol from a number, as with `isinstance(size, int)`.
        if len(self._cases) > 1 and all(case.trace.names for case in self._cases):
            special = self._cases[1].point
            self._compare(self._export_at(special, ()), special)

    def _case_at(self, point: Values) -> _Case:
        for case in self._cases:
            if _hold(case.conditions(), point):
                return case
        if len(self._cases) > _MOST_EXPORTS * 2 ** len(self._variables):
            raise self._too_many_cases(point)
        varying = [axis for axis, dim in self._ranges.items() if self._size(dim.name, point) > 1]
        if varying:
            with contextlib.suppress(Error):
                return self._export_at(point, varying)
        return self._export_at(point, ())

    def _export_at(self, point: Values, varying: Collection[Axis]) -> _Case:
        sizes = {name: self._size(name, point) for name in self._variables}
        try:
            capture = self._export(examples_at(self._source, self._ranges, sizes), varying)
        except Error as error:
            own = type(error)(f"the ranges include {self._where(point)}, where {error}")
            raise self._limit(point) or own from error
        self._cases.append(self._case(capture, point))
        return self._cases[-1]

    def _case(self, capture: Capture, point: Values) -> _Case:
        sizes = input_sizes(capture)
        exprs = {axis: expression_of(size) for axis, size in sizes.items()}
        variables = {axis: self._variables[dim.name] for axis, dim in self._ranges.items()}
        names: dict[Any, str] = {}
        for axis in [*variables, *exprs]:
            if getattr(exprs[axis], "is_Symbol", False):
                example = str(self._source.tensors[axis[0]].shape[axis[1]])
                names.setdefault(exprs[axis], variables.get(axis, example))
        trace = Trace(capture, names)
        premises = [f"{name} > 1" for name in names.values() if not name.isdigit()]
        for axis, variable in variables.items():
            if (formula := trace.formula(exprs[axis])) != variable:
                premises.append(f"{variable} == {formula}")
        guards: dict[str, tuple[Any, Place | None]] = {}
        symbolic: Any = next(
            (each for each in sizes.values() if isinstance(each, torch.SymInt)), None
        )
        for guard in symbolic.node.shape_env.guards if symbolic is not None else ():
            expr = symbolic.node.shape_env.replace(guard.expr)
            # Any other is about a size that depends on data, which the engine checks.
            if expr.free_symbols and expr.free_symbols <= names.keys():
                guards.setdefault(trace.formula(expr), (expr, capture.asked_at.get(guard.expr)))
        fixed = sum(not getattr(exprs[axis], "is_Symbol", False) for axis in variables)
        fixed += len(set(variables.values()) - set(names.values()))
        return _Case(trace, point, premises, guards, fixed)

    def _compare(self, case: _Case, point: Values) -> set[str]:
        outcome = compare(self._general.trace, case.trace, point)
        if isinstance(outcome, Difference):
            raise self._limit(point) or self._differs(outcome, point)
        return outcome

    def _often_fails(self, guard: str) -> bool:
        region: Region | None = self._whole
        for variable in variables_in(guard):
            region = region and region.split(f"{variable} > 1")[0]
        rest = region and region.split(guard)[1]
        return rest is not None and rest.count(variables_in(guard)) > _MOST_EXCEPTIONS

    def _limit(self, point: Values) -> UnsupportedError | None:
        """For a point that is just one of many at which a condition fails."""
        for guard, (expr, place) in self._general.guards.items():
            if 1 not in point.values() and not evaluate(guard, point) and self._often_fails(guard):
                names = {variable: name for name, variable in self._variables.items()}
                named = expr.xreplace(
                    {
                        symbol: type(symbol)(names[name]) if name in names else int(name)
                        for symbol, name in self._general.trace.names.items()
                    }
                )
                return UnsupportedError(
                    f"the model, as it runs on the examples, needs {named}, which fails for "
                    f"{self._where(point)} and more of the range; narrow it, or give it a step"
                    + f"\n  The condition comes from {place}"
                    * (place is not None)
                )
        return None

    def _differs(self, difference: Difference, point: Values) -> UnsupportedError:
        nodes = [difference.node, *difference.node.all_input_nodes]
        origins = [difference.capture.origins[at] for at in map(origin_of, nodes) if at >= 0]
        place = f", first at {origins[0].place}" if origins else ""
        return UnsupportedError(
            f"the model does something else for {self._where(point)} than for the rest of the "
            f"range{place}"
            "\n  Either it branches on the size, or PyTorch's export has specialised on it, as "
            "it does for int() of a size and for a slice that reaches past the end."
            "\n  Build a separate engine for that size."
        )

    def _too_many_cases(self, point: Values) -> UnsupportedError:
        latest = self._cases[-1]
        places = [*latest.trace.capture.fixed_at.values()] + [
            place for guard, (_, place) in latest.guards.items() if not evaluate(guard, point)
        ]
        return self._limit(point) or UnsupportedError(
            f"the model treats too many sizes apart to export it for each, such as "
            f"{self._where(point)}; narrow the range, or give it a step"
            + "".join(f"\n  One condition comes from {place}" for place in places[:1] if place)
        )

    def _size(self, name: str, point: Values) -> int:
        return point[self._variables[name]]

    def _where(self, point: Values) -> str:
        return ", ".join(f"{name}={self._size(name, point)}" for name in self._variables)


def _hold(conditions: Iterable[str], point: Values) -> bool:
    return all(map(functools.partial(evaluate, values=point), conditions))
