"""Drawing partial dependence, in the features' own units."""

from typing import Any

import numpy as np

from skforest_ext.inspection.effects.labels import label_text
from skforest_ext.results import plot_text

_MOST_CURVES, _MOST_LEVELS_ACROSS = 6, 36
_TIME_UNITS: dict[str, Any] = {"days": "D", "hours": "h", "minutes": "m", "seconds": "s"}


def _lay_out(axis: Any, points: np.ndarray, name: str) -> np.ndarray:
    """Label the axis, and return where on it the points lie."""
    from matplotlib import dates

    name = plot_text(name)
    if points.dtype == object:
        step = -(-len(points) // _MOST_LEVELS_ACROSS) if axis.axis_name == "x" else 1
        texts = [plot_text(label_text(point), 24) for point in points[::step]]
        is_crowded = axis.axis_name == "x" and len(texts) * max(map(len, texts)) > 40
        slant = {"rotation": 90} if is_crowded else {}
        axis.set_ticks(range(0, len(points), step), texts, size="small", **slant)
        points = np.arange(len(points))
    elif points.dtype.kind == "M":
        axis.set_major_locator(dates.AutoDateLocator())
        axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))
        points = dates.date2num(points)
    elif points.dtype.kind == "m":
        sizes = {unit: points / np.timedelta64(1, code) for unit, code in _TIME_UNITS.items()}
        unit = next((unit for unit, own in sizes.items() if abs(own).max() >= 3), "seconds")
        points, name = sizes[unit], f"{name}, in {unit}"
    axis.set_label_text(name)
    return points


def draw_curves(
    ax: Any,
    points: np.ndarray,
    averages: np.ndarray,
    name: str,
    what: list[str],
    options: dict[str, Any],
) -> None:
    """Levels have no order, so they get dots, one level to a line."""
    are_levels = points.dtype == object
    own, other = (ax.yaxis, ax.xaxis) if are_levels else (ax.xaxis, ax.yaxis)
    places = _lay_out(own, points, name)
    style = {"marker": "o", "linestyle": ""} if are_levels else {"marker": "."}
    for average, label in zip(averages.T[:_MOST_CURVES], what, strict=False):
        ax.plot(
            *(places, average)[:: -1 if are_levels else 1], **style | {"label": label} | options
        )
    other.set_label_text(f"mean {what[0]}" if len(what) == 1 else "mean")
    if are_levels:
        ax.set_ylim(len(places) - 0.5, -0.5)
    if len(what) > 1:
        ax.legend(fontsize="small")
    if len(what) > _MOST_CURVES:
        ax.set_title(f"the {_MOST_CURVES} of {len(what)} that change most")
    ax.grid(alpha=0.3)


def _edges(places: np.ndarray) -> np.ndarray:
    ends = (
        (places[0] * 2 - places[1], places[-1] * 2 - places[-2])
        if len(places) > 1
        else places + np.array([-1, 1])
    )
    padded = np.r_[ends[0], places, ends[1]]
    return (padded[1:] + padded[:-1]) / 2


def draw_map(
    ax: Any,
    axes: list[np.ndarray],
    average: np.ndarray,
    names: list[str],
    what: str,
    options: dict[str, Any],
) -> None:
    across, down = map(_lay_out, (ax.xaxis, ax.yaxis), axes, names, strict=True)
    cells = ax.pcolormesh(_edges(across), _edges(down), average.T, **options)
    ax.figure.colorbar(cells, ax=ax, label=f"mean {what}")
    if axes[1].dtype == object:
        ax.set_ylim(len(down) - 0.5, -0.5)
