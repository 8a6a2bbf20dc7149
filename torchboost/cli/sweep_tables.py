"""A classifier's sweep as tables, and as JSON."""

from typing import Any

import numpy as np

from .report import Report, cost_in_words

_RATES = "threshold", "alert_rate", "precision", "recall"


def tell_sweep(report: Report, sweep: Any, settings: list[str], title: str, by: str | None) -> None:
    """A row for each of the `settings`, and then the same for each value of the column `by`."""
    _table(report, sweep, settings, title)
    tell_parts(report, sweep, settings, by)


def tell_parts(report: Report, sweep: Any, settings: list[str], by: str | None) -> None:
    for value, part in (sweep.by or {}).items():
        rows = part.confusion.sum() // len(settings)
        _table(
            report,
            part,
            settings,
            f"The {rows:,} row{'' if rows == 1 else 's'} where {by} is {'blank' if value is None else repr(value)}:",
        )


def sweep_facts(sweep: Any) -> dict[str, Any]:
    facts = {name: getattr(sweep, name) for name in ("cost", "constant_cost", "confusion")}
    if len(sweep.classes) == 2:
        facts |= {name: getattr(sweep, name) for name in _RATES}
    if sweep.by:
        facts["by"] = [{"value": value, **sweep_facts(part)} for value, part in sweep.by.items()]
    return facts


def _table(report: Report, sweep: Any, settings: list[str], title: str) -> None:
    classes = len(sweep.classes)
    confusion = sweep.confusion.reshape(len(settings), -1, classes)
    columns: dict[str, Any] = {}
    if classes == 2:
        columns["FP:FN cost"] = settings
        if sweep.threshold is not None:
            columns["threshold"] = _written(sweep.threshold, f".{_decimals(sweep.threshold)}f")
        columns["false positives"] = confusion[:, sweep.positive, 1 - sweep.positive]
        columns["false negatives"] = confusion[:, 1 - sweep.positive, sweep.positive]
        columns |= {name.replace("_", " "): _written(getattr(sweep, name), ".1%") for name in _RATES[1:]}
    else:
        columns["costs"] = settings
        columns["errors"] = confusion[:, :classes].sum((1, 2)) - confusion.trace(0, 1, 2)
    for place, action in enumerate(sweep.actions.tolist()[classes:], classes):
        columns[repr(action)] = confusion[:, place].sum(1)
    columns["mean cost"] = _aligned(sweep.cost)
    columns["best constant"] = _aligned(sweep.constant_cost)
    report.table(list(columns), list(zip(*columns.values())), title)


def _decimals(thresholds: Any) -> int:
    """Enough to give two digits of the threshold that is nearest to 0 or 1."""
    distances = np.minimum(thresholds, 1 - thresholds)
    return int(np.clip(1 - np.floor(np.log10(np.min(distances, initial=1, where=distances > 0))), 3, 9))


def _written(values: Any, style: str) -> list[str]:
    return ["-" if np.isnan(value) else f"{value:{style}}" for value in np.ravel(values)]


def _aligned(costs: Any) -> list[str]:
    """Four significant digits, with the zeros that keep a column straight."""
    return [f"{cost:.4f}" if 1e-3 <= abs(cost) < 1e3 else cost_in_words(cost) for cost in np.ravel(costs)]
