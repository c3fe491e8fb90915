"""An experiment's errors as an SVG plot: a dot per subject, a bar at the mean and a diamond at the paper's."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from spssm.analysis.cohorts.comparisons import Row, distinct, matching

WIDTH, HEIGHT = 760, 420
LEFT, RIGHT, TOP, BOTTOM = 60, 740, 70, 380
COLORS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00")
"""Distinct with any colour vision."""


def error_plot(title: str, fits: Sequence[Row], summary: Sequence[Row]) -> str:
    conditions = [condition for (condition,) in distinct(summary, "condition")]
    colors = dict(zip((method for (method,) in distinct(summary, "method")), cycle(COLORS), strict=False))
    highest = max(0.1, *(fit.get("error_mm", 0) for fit in fits), *(row["paper_mean_mm"] or 0 for row in summary))
    step = next(size * 10.0**power for power in range(-2, 9) for size in (1, 2, 5) if 7 * size * 10.0**power > highest)
    ticks, group = step * np.arange(highest // step + 2), (RIGHT - LEFT) / len(conditions)

    def height(mm: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * mm / ticks[-1], 1)

    marks = [_text(LEFT, 24, title, 'font-size="16" font-weight="bold"')]
    marks.append(_text(-(TOP + BOTTOM) / 2, 18, "RMS error, mm", 'transform="rotate(-90)" text-anchor="middle"'))
    for tick in ticks:
        marks.append(f'<path d="M{LEFT} {height(tick)}H{RIGHT}" stroke="#ddd"/>')
        marks.append(_text(LEFT - 8, height(tick) + 4, f"{tick:g}", 'text-anchor="end"'))
    for index, condition in enumerate(conditions):
        marks.append(_text(LEFT + group * (index + 0.5), BOTTOM + 24, condition, 'text-anchor="middle"'))
    key = [f'<tspan fill="{color}">● {method}</tspan>' for method, color in colors.items()]
    marks.append(_text(LEFT, 48, "\u2003".join([*key, "○ not trusted", "— mean", "◇ the paper's mean"])))
    for row in summary:
        place = conditions.index(row["condition"]) + (list(colors).index(row["method"]) + 1) / (len(colors) + 1)
        x, color = LEFT + group * place, colors[row["method"]]
        own = [fit for fit in matching(fits, condition=row["condition"], method=row["method"]) if "error_mm" in fit]
        for fit, aside in zip(own, np.linspace(-14, 14, len(own) + 2)[1:], strict=False):
            paint = f'stroke="{color}" fill="{color if fit["trusted"] else "none"}"'
            marks.append(f'<circle cx="{x + aside:.1f}" cy="{height(fit["error_mm"])}" r="3" {paint}/>')
        if own:
            marks.append(f'<path d="M{x - 18:.1f} {height(row["mean_mm"])}h36" stroke="#000" stroke-width="2"/>')
        if row["paper_mean_mm"]:
            marks.append(
                f'<path d="M{x - 7:.1f} {height(row["paper_mean_mm"])}l7 7 7-7-7-7z" stroke="#000" fill="none"/>'
            )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" '
        f'font-size="13"><rect width="100%" height="100%" fill="#fff"/>{"".join(marks)}</svg>\n'
    )


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{text}</text>'
