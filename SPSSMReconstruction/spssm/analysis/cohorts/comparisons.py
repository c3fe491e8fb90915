"""Means, paired t-tests and trends of the experiments' errors."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy.stats import ttest_1samp

from spssm.analysis.cohorts.experiments import EXPERIMENTS

SUMMARY_COLUMNS = (
    *("experiment", "bone", "condition", "method", "fits", "not_trusted", "failed"),
    *("mean_mm", "sd_mm", "paper_mean_mm", "paper_sd_mm"),
)
TEST_COLUMNS = ("experiment", "test", "within", "first", "second", "subjects", "change_mm", "t", "p")

Row = dict[str, Any]


def summary(fits: Sequence[Row], bone: str) -> list[Row]:
    """A fit that is not trusted counts towards the mean. One that failed has no error to count."""
    rows = []
    for name, condition, method in distinct(fits, "experiment", "condition", "method"):
        own = matching(fits, experiment=name, condition=condition, method=method)
        errors, experiment = [fit["error_mm"] for fit in own if "error_mm" in fit], EXPERIMENTS[name]
        paper = dict(zip(experiment.conditions, experiment.published.get((bone, method), ()), strict=False))
        values = (
            *(name, bone, condition, method, len(errors), len(matching(own, trusted=False)), len(own) - len(errors)),
            round(float(np.mean(errors)), 3) if errors else None,
            round(float(np.std(errors, ddof=1)), 3) if len(errors) > 1 else None,
            *paper.get(condition, (None, None)),
        )
        rows.append(dict(zip(SUMMARY_COLUMNS, values, strict=True)))
    return rows


def paired_tests(fits: Sequence[Row]) -> list[Row]:
    """Between methods in each condition and, where conditions are ordered, between them and along them."""
    rows = []
    for (name,) in distinct(fits, "experiment"):
        own = matching(fits, experiment=name)
        for test, within, weights in _contrasts(own, EXPERIMENTS[name].ordered):
            varied = "method" if "condition" in within else "condition"
            errors = {(fit["subject"], fit[varied]): fit.get("error_mm", np.nan) for fit in matching(own, **within)}
            changes = np.array(
                [
                    sum(w * errors[subject, level] for level, w in weights.items())
                    for (subject,) in distinct(own, "subject")
                ]
            )
            first, *_, last = weights
            values = (name, test, *within.values(), first, last, *_t_test(changes[~np.isnan(changes)]))
            rows.append(dict(zip(TEST_COLUMNS, values, strict=True)))
    return rows


def distinct(rows: Sequence[Row], *columns: str) -> list[tuple[Any, ...]]:
    return list(dict.fromkeys(tuple(row[column] for column in columns) for row in rows))


def matching(rows: Sequence[Row], **values: Any) -> list[Row]:
    return [row for row in rows if all(row.get(column) == value for column, value in values.items())]


def _contrasts(fits: Sequence[Row], ordered: bool) -> Iterator[tuple[str, Row, Mapping[str, float]]]:
    """The test, what it holds fixed, and the weights that turn one subject's errors into a change."""
    methods, conditions = ([value for (value,) in distinct(fits, column)] for column in ("method", "condition"))
    for condition in conditions:
        for first, second in combinations(methods, 2):
            yield "paired t", {"condition": condition}, {first: -1, second: 1}
    steps = np.arange(len(conditions)) - (len(conditions) - 1) / 2
    for method in methods if ordered else ():
        for first, second in combinations(conditions, 2):
            yield "paired t", {"method": method}, {first: -1, second: 1}
        yield "linear trend", {"method": method}, dict(zip(conditions, steps / (steps @ steps), strict=True))


def _t_test(changes: np.ndarray) -> tuple[int, float | None, float | None, float | None]:
    """The count, the mean, and t and the two-sided p against a mean of zero."""
    count = len(changes)
    mean = round(float(changes.mean()), 3) if count else None
    if count < 2 or not changes.std():
        return count, mean, None, None
    t, p = ttest_1samp(changes, 0)
    return count, mean, round(float(t), 2), float(f"{p:.3g}")
