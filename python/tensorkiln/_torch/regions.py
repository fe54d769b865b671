"""Sets of points in a model's ranges, which conditions split."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

from tensorkiln._torch.formulas import Values, function_of, variables_in

# A condition is tried on a grid of about this many points, if there are more.
_MOST_POINTS = 200_000

_Item = TypeVar("_Item")


@dataclasses.dataclass(frozen=True, eq=False)
class _Table:
    """The sizes that some variables take together."""

    variables: tuple[str, ...]
    rows: Sequence[tuple[int, ...]]


@dataclasses.dataclass(frozen=True)
class Region:
    """Every combination of a row from each table."""

    tables: tuple[_Table, ...]
    #: Shared by all parts of one whole: the conditions that never fail on some tables.
    settled: set[tuple[str, tuple[_Table, ...]]] = dataclasses.field(default_factory=set)

    @classmethod
    def of(cls, sizes: Mapping[str, range]) -> "Region":
        return cls(
            tuple(
                _Table((variable,), [(size,) for size in _sample(each, _MOST_POINTS)])
                for variable, each in sizes.items()
            )
        )

    def point(self, preferred: Values) -> dict[str, int]:
        """Where it cannot be the preferred one, it is in the middle: the ends are often special."""
        point: dict[str, int] = {}
        for table in self.tables:
            row = tuple(preferred[variable] for variable in table.variables)
            row = row if row in table.rows else table.rows[len(table.rows) // 2]
            point.update(zip(table.variables, row, strict=True))
        return {variable: point[variable] for variable in preferred}

    def count(self, variables: Sequence[str]) -> int:
        """How many combinations of sizes these variables, and those tied to them, have."""
        return math.prod(len(table.rows) for table in self._tables_of(variables))

    def split(self, condition: str) -> tuple["Region | None", "Region | None"]:
        """The parts where it holds and where it fails."""
        used = self._tables_of(variables_in(condition))
        if (condition, used) in self.settled:
            return self, None
        joined = _join(used)
        answers = list(itertools.starmap(function_of(condition, joined.variables), joined.rows))
        if all(answers):
            self.settled.add((condition, used))
            return self, None
        others = [table for table in self.tables if table not in used]

        def part(holds: bool) -> Region | None:
            pairs = zip(joined.rows, answers, strict=True)
            rows = [row for row, answer in pairs if bool(answer) is holds]
            return Region((*others, _Table(joined.variables, rows)), self.settled) if rows else None

        return part(True), part(False)

    def _tables_of(self, variables: Sequence[str]) -> tuple[_Table, ...]:
        return tuple(table for table in self.tables if set(variables) & set(table.variables))


def _join(tables: Sequence[_Table]) -> _Table:
    if len(tables) == 1:
        return tables[0]
    joined = _Table((), [()])
    # The short tables come first, and leave the room that they do not need to the long ones.
    for index, table in enumerate(sorted(tables, key=lambda table: len(table.rows))):
        room = (_MOST_POINTS / len(joined.rows)) ** (1 / (len(tables) - index))
        rows = _sample(table.rows, math.ceil(room))
        joined = _Table(
            joined.variables + table.variables, [a + b for a in joined.rows for b in rows]
        )
    return joined


def _sample(items: Sequence[_Item], count: int) -> Sequence[_Item]:
    """All if they are few; else both ends in full, and some between."""
    third = count // 3 + 1
    if len(items) <= 3 * third:
        return items
    return [*items[:third], *items[third : -third : len(items) // third], *items[-third:]]
