"""SHAP values, partial dependence, single raw rows and ONNX, on default models of real tables."""

import itertools
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, inspection

import skforest_ext as sfx
from benchmarks import tables
from benchmarks.datasets import as_codes
from benchmarks.measure import print_table, ratio, seconds


def _task(name: str) -> str:
    return "Regressor" if tables.TABLES[name].is_regression else "Classifier"


def _forest(name: str, n_trees: int = 100) -> Any:
    return getattr(sfx, f"DecorrelatedForest{_task(name)}")(n_trees, random_state=0)


def shap() -> None:
    """The peers' time is linear in the rows, so they get 100 and we get 1,000."""
    import shap
    import shapiq

    rows = []
    for name in ("Computers", "nycflights", "ames", "mlc_churn", "hpc_data"):
        frame, y = tables.load(name, 8000)
        X = as_codes(frame).astype(float)
        model = _forest(name, 20).fit(X, y)
        plain, n_columns = model.to_sklearn(), max(getattr(model, "n_classes_", 1) - 1, 1)
        of_shap = partial(shap.TreeExplainer(plain).shap_values, check_additivity=False)
        of_shapiq = shapiq.TreeExplainer(plain, max_order=1, index="SV")
        ours = partial(sfx.shap_values, model)
        ours(X[:1]), of_shapiq.explain(X[0])
        many, one = (seconds(partial(ours, X[:n]), 1) / n for n in (1000, 1))
        rows.append(
            {
                "table": name,
                "ms per row": 1e3 * many,
                "1,000 rows: shap": seconds(partial(of_shap, X[:100]), 1) / 100 / many,
                # It explains one class at a time, and the last follows from the others.
                "shapiq": n_columns
                * seconds(partial(of_shapiq.explain_X, X[:100]), 1)
                / 100
                / many,
                "one row: shap": seconds(partial(of_shap, X[:1]), 0.5) / one,
                "shapiq ": n_columns * seconds(partial(of_shapiq.explain, X[0]), 0.5) / one,
            }
        )
    print_table("SHAP values of the same 20 trees, one thread: times as fast", rows)


def dependence() -> None:
    rows = []
    for name, features in (
        ("Computers", [2]),
        ("nycflights", [4]),
        ("mlc_churn", [6]),
        ("storms", [4, 5]),
    ):
        frame, y = tables.load(name, 5000)
        X, size = np.nan_to_num(as_codes(frame)), 50 if len(features) == 1 else 10
        ours, theirs = (
            _forest(name, 40).fit(X, y),
            getattr(ensemble, f"RandomForest{_task(name)}")(40).fit(X, y),
        )
        brute = partial(
            inspection.partial_dependence, theirs, X, features, grid_resolution=size, method="brute"
        )
        own = partial(sfx.partial_dependence, ours, X, features, grid_resolution=size)
        rows.append(
            {
                "table": name,
                "columns": ", ".join(frame.columns[features]),
                "ratio": ratio(brute, own, 1),
            }
        )
    print_table("Partial dependence: times as fast as scikit-learn's brute method", rows)


def _with_categories(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def rows() -> None:
    """LightGBM is given its rows as categories already, and we get them as text."""
    import lightgbm

    frame, y = tables.load("ames")
    frame = frame.iloc[:, :25]
    categories = _with_categories(frame)
    ours, theirs = (
        _forest("ames").fit(frame, y),
        lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(categories, y),
    )

    def microseconds(model: Any, lines: list[Any]) -> float:
        waiting = itertools.cycle(lines)
        return 1e6 * seconds(lambda: model.predict(next(waiting)), 1, 2000)

    peer = microseconds(theirs, [categories.iloc[[i]] for i in range(500)])
    forms = {
        "frame": [frame.iloc[[i]] for i in range(500)],
        "record": [[record] for record in frame[:500].to_dict("records")],
    }
    times = {form: microseconds(ours, lines) for form, lines in forms.items()}
    print_table(
        "One row of 25 columns of ames",
        [
            {"form": form, "µs": own, "times as fast as LightGBM": peer / own}
            for form, own in times.items()
        ],
    )


def onnx() -> None:
    """A tenth of the values that are asked about are missing, and a tenth of the levels unseen."""
    import onnxruntime

    lines, rng = [], np.random.default_rng(0)
    for name in tables.TABLES:
        frame, y = tables.load(name, 5000)
        model, inputs = _forest(name, 20).fit(frame, y), {}
        graph, started = model.to_onnx().SerializeToString(), time.perf_counter()
        session, loading = onnxruntime.InferenceSession(graph), time.perf_counter() - started
        for own in session.get_inputs():
            chance, is_text = rng.random(len(frame)), own.type == "tensor(string)"
            column = frame[own.name].astype(object if is_text else float).mask(chance < 0.1)
            frame[own.name] = column = column.mask(chance > 0.9, "unseen") if is_text else column
            inputs[own.name] = (column.fillna("") if is_text else column).to_numpy()
        expected = getattr(model, "predict_proba", model.predict)(frame)
        gap = abs(session.run(None, inputs)[-1] - expected).max()
        lines.append(
            {"table": name, "largest gap": f"{gap:.0e}", "MB": len(graph) / 1e6, "load, s": loading}
        )
    print_table("ONNX Runtime against predict, 20 trees", lines)


CASES = {case.__name__: case for case in (shap, dependence, rows, onnx)}


def run(names: list[str]) -> None:
    for name in names:
        CASES[name]()
