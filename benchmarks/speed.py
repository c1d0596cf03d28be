"""Training, prediction, latency and size beside every peer, each in a process of its own."""

import itertools
import os
import pickle
import tempfile
import tracemalloc
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from benchmarks.measure import (
    PeakMemory,
    geometric_mean,
    in_own_process,
    print_table,
    ratio,
    seconds,
)
from benchmarks.peers import SERVERS, TRAINERS, Predict, fit_ours
from benchmarks.workloads import WORKLOADS as CASES
from benchmarks.workloads import Workload

N_TREES = int(os.environ.get("TREES", 100))
BATCHES = (1, 100, 1000, 10_000, 100_000, 1_000_000)
# Peers take up to a minute over the largest batch, so only this workload has it.
WITH_LARGEST_BATCH = ("friedman",)
STORED = ("ours", "scikit-learn")
CHART = Path("benchmarks/results/speed.png")


def _n_trees(name: str) -> int:
    """With more on a million rows, peers run out of memory."""
    return max(N_TREES // 10, 1) if name == "million" else N_TREES


def _rows_of(work: Workload, n_rows: int) -> Any:
    return work.X_test[np.arange(n_rows) % len(work.y_test)]


def _predictor(model: Any, work: Workload) -> Predict:
    return (
        model.predict_proba if work.classify and hasattr(model, "predict_proba") else model.predict
    )


def _held_out_error(predict: Predict, work: Workload) -> float:
    X, y = work.X_test[:30_000], work.y_test[:30_000]
    values = np.asarray(predict(X)).reshape(len(y), -1)
    if not work.classify:
        return float(np.sqrt(np.mean((values[:, 0] - y) ** 2)))
    return float(
        np.mean((values.argmax(axis=1) if values.shape[1] > 1 else values[:, 0] > 0.5) != y)
    )


def _time_predictions(predict: Predict, name: str, work: Workload) -> dict[Any, float]:
    """Each call gets other rows, so that no path is warm in the cache from the call before."""
    figures: dict[Any, float] = {"error": _held_out_error(predict, work)}
    for size in BATCHES if name in WITH_LARGEST_BATCH else BATCHES[:-1]:
        pool = _rows_of(work, max(size, len(work.y_test)))
        tops = range(0, pool.shape[0] - size + 1, size)[:2000]
        batches = itertools.cycle([pool[top : top + size] for top in tops])
        figures[size] = seconds(
            lambda batches=batches: predict(next(batches)), budget=0.3, most=2000
        )
    return figures


def _measure_stored(store: Path) -> dict[str, float]:
    def load() -> Any:
        with store.open("rb") as file:
            return pickle.load(file)

    load()
    figures = {"pickle": store.stat().st_size, "load": seconds(load, budget=1)}
    tracemalloc.start()
    model = load()
    memory = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    joblib.dump(model, store.with_suffix(".z"), compress=3)
    figures["compressed"] = store.with_suffix(".z").stat().st_size
    if hasattr(model, "engine_"):
        return figures | {"memory": memory}
    # scikit-learn's trees allocate outside Python.
    states = (tree.tree_.__getstate__() for tree in model.estimators_)
    return figures | {"memory": sum(s["values"].nbytes + s["nodes"].nbytes for s in states)}


def _measure_trainer(peer: str, name: str, folder: Path) -> dict[Any, float]:
    work, train, kept = CASES[name](), TRAINERS[peer], []
    n_trees = _n_trees(name)
    train(work._replace(X=work.X[:1000], y=work.y[:1000]), 2)
    with PeakMemory() as peak:
        first = seconds(lambda: kept.append(train(work, n_trees)), most=1)
    model = kept.pop()
    figures = {
        "peak": peak.bytes,
        "fit": first if first > 2 else seconds(lambda: train(work, n_trees), budget=2),
    }
    figures |= _time_predictions(_predictor(model, work), name, work)
    if len(work.y_test) < 1000:  # one seed's error would be mostly luck
        models = (train(work._replace(seed=seed), n_trees) for seed in range(30))
        figures["error"] = np.mean([_held_out_error(_predictor(m, work), work) for m in models])
    if peer in STORED:
        with (folder / peer).open("wb") as file:
            pickle.dump(model, file, protocol=5)
    return figures


def _measure_server(peer: str, name: str, folder: Path) -> dict[Any, float]:
    work = CASES[name]()
    with (folder / "scikit-learn").open("rb") as file:
        forest = pickle.load(file)
    predict = SERVERS[peer](forest)
    del forest
    return _time_predictions(predict, name, work)


def _measure_own_ratios(name: str) -> dict[str, float]:
    work, n_trees = CASES[name](), _n_trees(name)
    rounds = 1 if len(work.y) > 10_000 else 3
    model = fit_ours(work, n_trees)
    predict, X = _predictor(model, work), _rows_of(work, 50_000)

    def predict_on(n_jobs: int) -> None:
        model.n_jobs = n_jobs
        predict(X)

    def plain() -> None:
        fit_ours(work, n_trees)

    fit_ours(work._replace(X=work.X[:1000], y=work.y[:1000]), 10, oob_score=True)
    return {
        "OOB adds, %": 100
        * ratio(lambda: fit_ours(work, n_trees, oob_score=True), plain, rounds, warm=False)
        - 100,
        "two threads, fit": ratio(
            lambda: fit_ours(work, n_trees, n_jobs=1), plain, rounds, warm=False
        ),
        "two threads, predict": ratio(lambda: predict_on(1), lambda: predict_on(2)),
    }


def _measure(name: str) -> dict[str, dict[Any, float]]:
    by_peer = {}
    with tempfile.TemporaryDirectory() as folder:
        # The others take no sparse input, or read its zeros as missing, or pass it on.
        for peer in STORED if name == "words" else (*TRAINERS, *SERVERS):
            try:
                measure = _measure_trainer if peer in TRAINERS else _measure_server
                by_peer[peer] = in_own_process(measure, peer, name, Path(folder))
                if peer in STORED:
                    by_peer[peer] |= in_own_process(_measure_stored, Path(folder) / peer)
            except Exception as error:
                if peer in STORED:
                    raise
                print(f"{peer} could not run {name}: {error!r}", flush=True)
    return by_peer


def _against_best(by_peer: dict[str, dict[Any, float]], figure: Any) -> tuple[float, str]:
    """How many times larger than ours the best peer's figure is, and which peer that is."""
    best, peer = min(
        (own[figure], peer) for peer, own in by_peer.items() if peer != "ours" and figure in own
    )
    return best / by_peer["ours"][figure], peer


def _draw(results: dict[str, dict[str, dict[Any, float]]]) -> None:
    from matplotlib import pyplot

    panels = {"fit": "fit", 10_000: "predict, 10,000 rows", 1: "predict, one row"}
    axes = pyplot.subplots(ncols=3, sharey=True, figsize=(10, 5), layout="constrained")[1]
    for ax, (figure, title) in zip(axes, panels.items(), strict=True):
        ratios = [_against_best(by_peer, figure)[0] for by_peer in results.values()]
        ax.bar_label(ax.barh(list(results), ratios), fmt="%.1fx", padding=2)
        ax.axvline(1, color="0.3", linewidth=1)
        ax.set(title=title, xlabel="times as fast as the best peer", xlim=(0, 1.2 * max(ratios)))
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].invert_yaxis()
    CHART.parent.mkdir(exist_ok=True)
    axes[0].figure.savefig(CHART, dpi=90)


def _rows(name: str, by_peer: dict[str, dict[Any, float]]) -> dict[str, dict[str, Any]]:
    ours, theirs = by_peer["ours"], by_peer["scikit-learn"]
    trainers = [peer for peer in TRAINERS if peer in by_peer]
    return {
        "Fit: seconds (held-out RMSE or error rate)": {
            **{
                peer: f"{by_peer[peer]['fit']:.3g} ({by_peer[peer]['error']:.4g})"
                for peer in trainers
            },
            "ratio": _against_best(by_peer, "fit")[0],
        },
        "Predict: times as fast as the best peer, by rows per call": {
            f"{size:,}": "{:.1f} ({})".format(*_against_best(by_peer, size))
            for size in BATCHES
            if size in ours
        },
        "Predict: our microseconds per row, and the ratio to scikit-learn": {
            "one row": ours[1] * 1e6,
            "in 100,000": ours[100_000] * 10,
            "ratio in 100,000": theirs[100_000] / ours[100_000],
        },
        "Size: times smaller or faster than scikit-learn": {
            "our pickle, MB": ours["pickle"] / 1e6,
            **{
                figure: theirs[figure] / max(ours[figure], 1e-9)
                for figure in ("compressed", "pickle", "load", "memory")
            },
            "peak in fit, MB": f"{ours['peak'] / 1e6:.0f} against {theirs['peak'] / 1e6:.0f}",
        },
        "Out-of-bag scoring and threads": in_own_process(_measure_own_ratios, name),
    }


def run(names: list[str]) -> None:
    results, tables = {}, []
    for name in names:
        results[name] = _measure(name)
        tables.append(_rows(name, results[name]))
        print(name, list(tables[-1].values()), flush=True)
    for title in tables[0]:
        print_table(
            title,
            [{"workload": name} | rows[title] for name, rows in zip(names, tables, strict=True)],
        )
    fit_ratios = [_against_best(by_peer, "fit")[0] for by_peer in results.values()]
    print(f"\nFit, geometric mean of the ratios: {geometric_mean(fit_ratios):.2f}. Chart: {CHART}")
    _draw(results)
