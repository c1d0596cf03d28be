import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
    cross_validate,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skforest_ext import DecorrelatedForestRegressor, OOFScorer, OOFTable, cross_validate_oof
from tests.helpers import linear_data

X, Y = linear_data(60)
IDS, GROUPS = np.array([f"{i:04}" for i in range(60)]), np.arange(60) // 4
WEIGHTS = np.random.default_rng(1).random(60)


@pytest.mark.parametrize(
    "cv",
    [
        ShuffleSplit(4, test_size=0.3, random_state=0),
        RepeatedKFold(n_repeats=2, random_state=0),
        TimeSeriesSplit(3),
    ],
)
def test_any_splitter_gives_a_table_with_coverage(cv):
    table = cross_validate_oof(Ridge(), X, Y, cv=cv, ids=IDS, n_jobs=2)
    splits = list(cv.split(X))
    counts = np.bincount(np.concatenate([test for _, test in splits]), minlength=60)
    assert_allclose(
        table.y_pred, np.concatenate([Ridge().fit(X[a], Y[a]).predict(X[b]) for a, b in splits])
    )
    for name, wanted in (("never", counts == 0), ("once", counts == 1), ("repeated", counts > 1)):
        assert_array_equal(getattr(table.coverage, name), IDS[wanted])
    manifest = table.manifest()
    assert (
        manifest.query("fold == 1 and role == 'train'")["id"].tolist() == IDS[splits[1][0]].tolist()
    )
    results = cross_validate(
        Ridge(), X, Y, cv=cv, scoring=OOFScorer(), return_estimator=True, return_indices=True
    )
    assert OOFScorer().table(results, X, Y, ids=IDS).to_frame().equals(table.to_frame())


def test_a_repeated_row_shares_its_weight_in_per_row():
    table = OOFTable([0, 0, 0], [1, 3, 8], fold=[0, 1, 1], ids=["a", "a", "b"])
    summary = table.summarize(
        {"mae": "mae", "own": metrics.make_scorer(metrics.mean_absolute_error)}
    )
    assert (summary["mae"].pooled, summary["mae"].per_row, summary["own"].per_row) == (4, 5, 5)
    assert (table.coverage.once.tolist(), table.coverage.repeated.tolist()) == (["b"], ["a"])


def test_by_group_weighs_groups_equally():
    mae = OOFTable([0] * 4, [1, 1, 1, 9], fold=[0, 0, 1, 1], groups=list("xxxy")).summarize(
        by="group"
    )["mae"]
    assert (mae.fold_mean, mae.pooled, mae.worst_fold) == (5, 3, "y")


@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_groups_reach_the_model_and_the_metrics(routing):
    forest, scaler = DecorrelatedForestRegressor(5, random_state=0), StandardScaler()
    with sklearn.config_context(enable_metadata_routing=routing):
        if routing:
            forest.set_fit_request(sample_weight=True), scaler.set_fit_request(sample_weight=False)
        table = cross_validate_oof(
            make_pipeline(scaler, forest),
            X,
            Y,
            cv=GroupKFold(2),
            groups=GROUPS,
            sample_weight=WEIGHTS,
        )
    train, test = next(GroupKFold(2).split(X, Y, GROUPS))
    forest.fit(scaler.fit_transform(X[train]), Y[train], WEIGHTS[train], GROUPS[train])
    assert_allclose(table.y_pred[: len(test)], forest.predict(scaler.transform(X[test])))
    assert table.summarize("r2")["r2"].pooled == pytest.approx(
        metrics.r2_score(table.y_true, table.y_pred, sample_weight=WEIGHTS[table.ids])
    )


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
def test_probabilities_are_aligned_when_a_fold_lacks_a_class():
    y = np.r_[["a"], np.where(Y[1:] > 0, "b", "c")]
    table = cross_validate_oof(LogisticRegression(), X, y, cv=KFold(3))
    assert_allclose(
        table.proba,
        cross_val_predict(LogisticRegression(), X, y, cv=KFold(3), method="predict_proba"),
    )
    assert list(table.to_frame().columns) == [
        "id",
        "fold",
        "y_true",
        "y_pred",
        "proba_a",
        "proba_b",
        "proba_c",
    ]


def test_a_join_by_position_is_caught(rng):
    order = rng.permutation(60)
    OOFTable(Y[order], Y[order], GROUPS, ids=IDS[order]).check(IDS, Y)
    with pytest.raises(ValueError, match=f"ids '{IDS[order][0]}'.*by position"):
        OOFTable(Y, Y[order], GROUPS, ids=IDS[order]).check(IDS, Y)
    with pytest.raises(ValueError, match="not in the source: '0000'"):
        OOFTable(Y, Y, GROUPS, ids=IDS).check(IDS[1:], Y[1:])


def test_leaky_or_muddled_tables_are_refused():
    leaky = [(np.arange(30), np.arange(30, 60)), (np.arange(31), np.arange(30, 60))]
    for attempt, message in (
        (
            lambda: cross_validate_oof(Ridge(), X, Y, cv=leaky, ids=IDS),
            "fold 1 overlap in the ids '0030'",
        ),
        (
            lambda: cross_validate_oof(Ridge(), X, Y, cv=KFold(2), groups=GROUPS),
            "fold 0 overlap in the groups 7",
        ),
        (lambda: cross_validate_oof(Ridge(), X, Y, ids=GROUPS), "must be unique"),
        (lambda: OOFTable([1, 2], [1, 2], [0, 0], ids=["a", "a"]), r"\('a', 0\)"),
        (
            lambda: OOFTable([1, 2], [1, 2], [0, 1], version=["v1", "v2"]),
            "mixes the versions 'v1', 'v2'",
        ),
        (lambda: OOFTable([1, 2], [1, np.nan], [0, 1]), "y_pred is missing"),
        (lambda: OOFTable(["a"], ["a"], [0]).summarize("mae"), "accuracy"),
    ):
        with pytest.raises(ValueError, match=message):
            attempt()
    assert (
        len(cross_validate_oof(Ridge(), X, Y, cv=2, groups=GROUPS, allow_group_overlap=True)) == 60
    )


def parquet(frame):
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def with_empty_rows(table):
    header, *rows = table.to_frame().to_csv(index=False).splitlines()
    empty = "," * header.count(",")
    return "\n".join([header, empty, *rows, empty])


FILES = {
    "pandas csv": lambda table: pd.read_csv(io.StringIO(table.to_frame().to_csv())),
    "polars csv": lambda table: pl.read_csv(table.to_frame("polars").write_csv().encode()),
    "pandas parquet": lambda table: pd.read_parquet(io.BytesIO(table.to_frame().to_parquet())),
    "polars parquet": lambda table: pl.read_parquet(parquet(table.to_frame("polars"))),
    "headers": lambda table: table.to_frame().rename(columns=str.upper).iloc[:, ::-1],
    "pandas empty rows": lambda table: pd.read_csv(io.StringIO(with_empty_rows(table))),
    "polars empty rows": lambda table: pl.read_csv(with_empty_rows(table).encode()),
}
CLASS_METRICS = ["accuracy", "log_loss", "brier", "f1_macro"]
TASKS = {
    "numbers": (Ridge(), Y, ["mae", "r2", "neg_median_absolute_error"]),
    "two outputs": (Ridge(), np.c_[Y, Y**2], ["rmse", "r2"]),
    "text labels": (
        LogisticRegression(),
        np.array(["low", "Mid", "high"])[np.digitize(Y, [-1, 1])],
        CLASS_METRICS,
    ),
    "integer labels": (
        LogisticRegression(),
        np.array([2, 10, -1])[np.digitize(Y, [-1, 1])],
        CLASS_METRICS,
    ),
    "booleans": (LogisticRegression(), Y > 0, [*CLASS_METRICS, "roc_auc"]),
    "decisions": (SVC(), (Y > 0) * 1, ["roc_auc"]),
    "multilabel": (KNeighborsClassifier(), (X > 0) * 1, ["roc_auc", "accuracy"]),
}


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("task", TASKS)
def test_a_table_read_back_gives_the_same_summary(task, file):
    model, y, names = TASKS[task]
    table = cross_validate_oof(
        model,
        X,
        y,
        cv=GroupKFold(3),
        ids=np.arange(60) + 7,
        groups=GROUPS,
        sample_weight=WEIGHTS,
        version="v1",
    )
    loaded = OOFTable.from_frame(FILES[file](table))
    pd.testing.assert_frame_equal(
        loaded.summarize(names).to_frame(), table.summarize(names).to_frame()
    )
    loaded.check(np.arange(60) + 7, y)
    assert loaded.version == "v1"


def test_what_a_file_changed_is_bridged_or_named():
    table = cross_validate_oof(Ridge(), X, Y, ids=IDS)
    as_numbers = OOFTable.from_frame(FILES["pandas csv"](table))
    as_numbers.check([str(i) for i in range(60)], Y)
    with pytest.raises(ValueError, match=r"are integers but the source's are text.*leading zeros"):
        as_numbers.check(IDS, Y)
    european = table.to_frame().to_csv(sep=";", decimal=",", index=False)
    with pytest.raises(ValueError, match="'y_true' has numbers with a decimal comma"):
        OOFTable.from_frame(pd.read_csv(io.StringIO(european), sep=";"))
    with pytest.raises(ValueError, match="separator"):
        OOFTable.from_frame(pd.read_csv(io.StringIO(european)))


@pytest.mark.parametrize(
    ("wrapped", "plain"),
    [
        (RidgeCV([1.0]), Ridge()),
        (GridSearchCV(make_pipeline(Ridge()), {}, cv=GroupKFold(2)), Ridge()),
        (TransformedTargetRegressor(make_pipeline(Ridge())), Ridge()),
        (GridSearchCV(KNeighborsRegressor(), {}), KNeighborsRegressor()),
    ],
)
def test_weights_and_groups_reach_only_what_takes_them(wrapped, plain):
    given = {"cv": GroupKFold(3), "groups": GROUPS, "sample_weight": WEIGHTS}
    assert_allclose(
        *(cross_validate_oof(model, X, Y, **given).y_pred for model in (wrapped, plain))
    )


@pytest.mark.parametrize(
    "ids",
    [
        pd.date_range("2020-01-01", periods=60),
        pd.date_range("2020-01-01", periods=60, freq="h", tz="Asia/Tokyo"),
        pd.date_range("2020-01-01", periods=60, freq="ns", tz="UTC"),
        pd.date_range("2020-01-01", periods=60).date,
        pd.MultiIndex.from_product([range(20), [*"abc"]]),
    ],
)
def test_times_and_tuples_serve_as_ids(ids):
    table = cross_validate_oof(Ridge(), X, Y, ids=ids)
    text = table.to_frame().to_csv(index=False)
    for frame in (table.to_frame("polars"), pd.read_csv(io.StringIO(text))):
        OOFTable.from_frame(frame).check(ids, Y)
        with pytest.raises(ValueError, match="differs from the source"):
            OOFTable.from_frame(frame).check(ids, Y[::-1])


def test_headers_as_people_retype_them():
    labels = np.where(Y > 0, "yes", "no")
    table = cross_validate_oof(LogisticRegression(), X, labels, sample_weight=WEIGHTS)
    names = {"proba_no": "Proba No ", "proba_yes": "proba_ yes", "weight": "sample_weight"}
    frame = table.to_frame().rename(columns=names).assign(decision_date="2020-01-01")
    assert repr(OOFTable.from_frame(frame).summarize("log_loss")) == repr(
        table.summarize("log_loss")
    )
    with pytest.raises(ValueError, match="y_pred has the labels 'yes'"):
        OOFTable.from_frame(table.to_frame().rename(columns={"proba_yes": "proba_ja"}))
    with pytest.raises(ValueError, match="needs class probabilities"):
        OOFTable(labels, labels, GROUPS).summarize("roc_auc")


def test_check_allows_float32_and_is_not_blinded_by_an_outlier():
    OOFTable((Y + 1000).astype(np.float32), Y, GROUPS).check(np.arange(60), Y + 1000)
    y = np.r_[1e12, Y[1:]]
    with pytest.raises(ValueError, match="differs from the source"):
        OOFTable(np.r_[1e12, Y[:0:-1]], y, GROUPS).check(np.arange(60), y)
