"""Drawing SHAP values: all rows as a swarm for each feature, or one row as a waterfall."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from skforest_ext.inspection.effects.labels import label_text
from skforest_ext.results import plain_text, plot_text

MOST_FEATURES = 14
_MOST_DOTS, _SWARM_BINS = 2000, 80
_RAISES, _LOWERS, _PLAIN = "#b40426", "#3b4cc0", "0.55"


def _swarm(values: np.ndarray, reach: float) -> np.ndarray:
    """Heights that stack the dots of about equal value."""
    bins = np.round(values / reach * _SWARM_BINS).astype(int)
    layers = rankdata(bins, "ordinal") - rankdata(bins, "min")
    heights = (layers + 1) // 2 * (-1.0) ** layers
    return heights * 0.32 / max(abs(heights).max(), 6)


def _name_extreme_levels(ax: Any, place: int, values: np.ndarray, labels: np.ndarray) -> None:
    names, groups = np.unique([*map(label_text, labels)], return_inverse=True)
    means = np.bincount(groups, values) / np.bincount(groups)
    for level, end, side in (
        (means.argmin(), values.min(), "right"),
        (means.argmax(), values.max(), "left"),
    ):
        text = ax.text(
            end, place, f"  {plot_text(names[level], 12)}  ", ha=side, va="center", size="x-small"
        )
        text.set_in_layout(False)
    ax.margins(x=0.25)


def draw_table(
    ax: Any,
    values: np.ndarray,
    names: list[str],
    data: np.ndarray,
    labels: dict[int, np.ndarray],
    what: str,
    options: dict[str, Any],
) -> None:
    features = np.argsort(-abs(values).mean(axis=0), kind="stable")[:MOST_FEATURES]
    rows, reach, dots = (
        np.random.default_rng(0).permutation(len(values))[:_MOST_DOTS],
        np.ptp(values),
        None,
    )
    for place, feature in enumerate(features.tolist()):
        own, numbers = values[rows, feature], data[rows, feature]
        heights, is_plain = (
            place + _swarm(own, reach or 1.0),
            np.isnan(numbers) | ("color" in options),
        )
        if feature in labels and labels[feature].dtype == object:
            _name_extreme_levels(ax, place, own, labels[feature][rows])
            is_plain[:] = True
        style = {"s": 9, "linewidths": 0} | options
        ax.scatter(own[is_plain], heights[is_plain], **{"color": _PLAIN} | style)
        if not is_plain.all():
            ranks = rankdata(numbers[~is_plain], "dense")
            shades = {
                "c": (ranks - 1) / max(ranks.max() - 1, 1),
                "cmap": "coolwarm",
                "vmin": 0,
                "vmax": 1,
            }
            dots = ax.scatter(own[~is_plain], heights[~is_plain], **shades | style)
    if dots is not None:
        bar = ax.figure.colorbar(dots, ax=ax, aspect=8 + 2 * len(features), label="feature's value")
        bar.set_ticks([0, 1], labels=["low", "high"])
    ax.axvline(0, color="0.3", linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(features)), [plot_text(names[j], 32) for j in features])
    ax.set(ylim=(len(features) - 0.5, -0.7), xlabel=f"effect on the {what}")
    ax.locator_params(axis="x", nbins=5)
    if len(names) > len(features):
        ax.set_title(f"the top {len(features)} of {len(names):,} features")


def draw_row(
    ax: Any,
    values: np.ndarray,
    base: float,
    names: list[str],
    shown: list[Any],
    what: str,
    options: dict[str, Any],
) -> None:
    order = np.argsort(-abs(values), kind="stable")
    top = order if len(order) <= MOST_FEATURES + 1 else order[:MOST_FEATURES]
    steps, rest = values[top], order[len(top) :]
    ticks = [f"{plot_text(names[j], 24)} = {plot_text(label_text(shown[j]), 19)}" for j in top]
    if len(rest):
        steps, ticks = (
            np.append(steps, values[rest].sum()),
            [*ticks, f"{len(rest):,} other features"],
        )
    ends = base + np.cumsum(steps[::-1])[::-1]
    colours = {"color": np.where(steps > 0, _RAISES, _LOWERS)}
    ax.barh(range(len(steps)), steps, left=ends - steps, **colours | options)
    for place, (step, end) in enumerate(zip(steps, ends, strict=True)):
        ax.text(
            max(end, end - step),
            place,
            f" {'+' * int(step > 0)}{plain_text(step)}",
            va="center",
            size="small",
        )
    low, high = min(ends.min(), base), max(ends.max(), base)
    if high > low:
        ax.set_xlim(low - 0.05 * (high - low), high + 0.25 * (high - low))
    ax.axvline(base, color="0.3", linewidth=0.8, linestyle=":", zorder=0)
    ax.set_yticks(range(len(steps)), ticks)
    ax.locator_params(axis="x", nbins=5)
    ax.set(ylim=(len(steps) - 0.5, -0.5), xlabel=what)
    ax.set_title(f"from {plain_text(base)} on average to {plain_text(ends[0])}")
