"""Writes the table of operators in docs/tensorrt.md from the registry."""

import itertools
from pathlib import Path

import tensorkiln as tk

PAGE = Path(__file__).parents[1] / "docs/tensorrt.md"
MARKER = "<!-- `make operator-table` writes the rest of this page from the registry. -->\n"


def _names(rows) -> str:
    return ", ".join(f"`{row.name.removeprefix('onnx::')}`" for row in rows)


def _since(row: tk.Operator) -> str:
    return next(iter(row.versions.values())).removeprefix(">=")


def page() -> str:
    rows = [row for row in tk.operators("onnx", "tensorrt") if not row.user]
    rtx = {row.name: _since(row) if "tensorrt_rtx" in row.versions else "none yet" for row in rows}
    rows = [row for row in rows if "tensorrt" in row.versions]
    lines = ["", "| From TensorRT | From RTX | Operators |", "|---|---|---|"]
    ordered = sorted(
        rows, key=lambda x: ([int(part) for part in _since(x).split(".")], rtx[x.name])
    )
    for (since, rtx_since), group in itertools.groupby(ordered, lambda x: (_since(x), rtx[x.name])):
        lines.append(f"| {since} | {rtx_since} | {_names(group)} |")
    lines += ["", "| Only | Operators |", "|---|---|"]
    for limit in sorted({limit for row in rows for limit in row.limits}):
        lines.append(f"| {limit} | {_names(row for row in rows if limit in row.limits)} |")
    return PAGE.read_text().partition(MARKER)[0] + MARKER + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
