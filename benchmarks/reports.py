"""What the scorers add to cross_validate, and the out-of-fold table beside pandas."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_validate

from benchmarks.measure import in_own_process, print_table, ratio, seconds
from skforest_ext import FoldAggregator, OOFScorer, OOFTable, compare_oof


def scorers() -> None:
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1_000_000, 10)), rng.normal(size=1_000_000)

    def plain() -> None:
        cross_validate(Ridge(), X, y, scoring="neg_mean_absolute_error")

    rows = [
        {
            "scorer": repr(scorer),
            "adds, %": 100
            * ratio(
                lambda s=scorer: s.summarize(cross_validate(Ridge(), X, y, scoring=s)), plain, 7
            )
            - 100,
        }
        for scorer in (OOFScorer(), FoldAggregator(["mae", "mse", "rmse", "mape", "r2"]))
    ]
    print_table("A million rows, 10 features: against scikit-learn's MAE scorer", rows)


def _table_row(kind: str, n_rows: int) -> dict[str, object]:
    rng = np.random.default_rng(0)
    ids = {
        "consecutive": np.arange(n_rows),
        "scattered": rng.permutation(n_rows) * 7919,
        "text": np.array([f"row {i}" for i in range(n_rows)], object),
    }[kind]
    y, order = rng.normal(size=n_rows), rng.permutation(n_rows)
    columns = {
        "y_true": y[order],
        "y_pred": y[order] + rng.normal(size=n_rows),
        "fold": np.arange(n_rows) * 5 // n_rows,
        "ids": ids[order],
    }

    def ours() -> None:
        table = OOFTable(**columns)
        table.check(ids, y)
        table.summarize()

    def with_pandas() -> tuple[float, ...]:
        frame = pd.DataFrame(columns)
        assert not frame.duplicated(["ids", "fold"]).any()
        joined = frame.merge(
            pd.DataFrame({"ids": ids, "y": y}), on="ids", how="left", validate="m:1"
        )
        assert (joined["y"] == joined["y_true"]).all()
        errors = (frame["y_true"] - frame["y_pred"]).abs()
        by_fold = errors.groupby(frame["fold"]).mean()
        return by_fold.mean(), by_fold.std(), errors.mean()

    return {
        "ids": kind,
        "rows": f"{n_rows:,}",
        "seconds": seconds(ours, budget=60, most=9),
        "times as fast as pandas": ratio(with_pandas, ours),
    }


def table() -> None:
    # In one process, small sizes would reuse warm memory and only large ones pay for new pages.
    rows = [
        in_own_process(_table_row, kind, n)
        for kind in ("consecutive", "scattered", "text")
        for n in (100_000, 1_000_000, 10_000_000)
        if kind != "text" or n <= 1_000_000
    ]
    print_table("Building, checking and summarising a table", rows)


def paired() -> None:
    rng, n_rows, rows = np.random.default_rng(0), 1_000_000, []
    y, folds = rng.normal(size=n_rows), np.arange(n_rows) % 5
    for kind, ids in (
        ("numbers", np.arange(n_rows) * 7919),
        ("text", np.arange(n_rows).astype(str)),
    ):
        orders = {name: rng.permutation(n_rows) for name in "ab"}
        tables = {
            name: OOFTable(y[own], y[own] + rng.normal(size=n_rows), folds[own], ids[own])
            for name, own in orders.items()
        }
        rows.append(
            {"ids": kind, "seconds per table": seconds(partial(compare_oof, tables), 2) / 2}
        )
    print_table("compare_oof on a million rows in different orders", rows)


CASES = {case.__name__: case for case in (scorers, table, paired)}


def run(names: list[str]) -> None:
    for name in names:
        CASES[name]()
