"""Writes docs/operators.md from the registry of converters."""

import itertools
import textwrap
from pathlib import Path

import tensorkiln as tk

PAGE = Path(__file__).parents[1] / "docs/operators.md"
FRONTENDS = {"aten": "PyTorch", "onnx": "ONNX", "mxnet": "MXNet"}
INTRODUCTION = """\
# Operators

These have a built-in converter. Operators that PyTorch decomposes into them work too, and
[you can add your own](converters.md). Brackets give the versions or the target that one is for.

`make operator-table` writes this page from the registry.
"""


def _condition(row: tk.Operator) -> str:
    parts = [name + versions for name, versions in row.versions.items()]
    return ", ".join([*parts, row.target] if row.target else parts)


def page() -> str:
    sections = [INTRODUCTION]
    for frontend, title in FRONTENDS.items():
        rows = [row for row in tk.operators(frontend) if not row.user]
        entries = []
        for name, group in itertools.groupby(rows, lambda row: row.name):
            conditions = "; ".join(filter(None, map(_condition, group)))
            entry = f"`{name.removeprefix(frontend + '::')}`"
            entries.append(f"{entry} ({conditions})" if conditions else entry)
        text = textwrap.fill(", ".join(entries), 100, break_on_hyphens=False)
        sections.append(f"## {title}: {len(entries)} keys\n\n{text}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
