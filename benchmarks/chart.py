"""A bar chart of speed-ups, as SVG."""

from __future__ import annotations

import math
from collections.abc import Mapping
from html import escape

_COLOURS = ("#b8bec7", "#6f7b8a", "#e8590c", "#2f9e44")
_LABEL_WIDTH, _PANEL_WIDTH, _BAR = 120, 330, 11

#: By panel, then by row, then by series.
Speeds = Mapping[str, Mapping[str, Mapping[str, float]]]


def bar_chart(title: str, panels: Speeds) -> str:
    rows = next(iter(panels.values()))
    series = list(next(iter(rows.values())))
    most = max(x for panel in panels.values() for row in panel.values() for x in row.values())
    scale = (_PANEL_WIDTH - 50) / math.ceil(most)
    pitch = _BAR * (len(series) + 1)
    shapes = []

    def text(x: float, y: float, words: str, style: str = "") -> None:
        shapes.append(f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>')

    def bar(x: float, y: float, width: float, colour: str) -> None:
        shapes.append(f'<rect x="{x}" y="{y}" width="{width:.1f}" height="10" fill="{colour}"/>')

    text(10, 22, title, 'font-size="14" font-weight="bold"')
    for i, name in enumerate(series):
        bar(_LABEL_WIDTH + 130 * i, 36, 10, _COLOURS[i])
        text(_LABEL_WIDTH + 130 * i + 15, 45, name)
    for i, name in enumerate(rows):
        text(_LABEL_WIDTH - 8, 80 + pitch * (i + 0.45), name, 'text-anchor="end"')
    for column, (heading, panel) in enumerate(panels.items()):
        left = _LABEL_WIDTH + column * _PANEL_WIDTH
        text(left, 70, heading, 'font-weight="bold"')
        for i, row in enumerate(panel.values()):
            for j, speed in enumerate(row.values()):
                top = 80 + pitch * i + _BAR * j
                bar(left, top, speed * scale, _COLOURS[j])
                text(left + speed * scale + 4, top + 9, f"{speed:.2f}", 'font-size="10"')
    width, height = _LABEL_WIDTH + len(panels) * _PANEL_WIDTH, 85 + pitch * len(rows)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12">'
    )
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([opening, background, *shapes, "</svg>\n"])
