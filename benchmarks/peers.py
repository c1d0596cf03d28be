"""Each library behind one interface: train on a workload, and give back a way to predict."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.measure import THREADS
from benchmarks.workloads import Workload

Predict = Callable[[np.ndarray], np.ndarray]


def _fit_like_sklearn(
    regressor: Any, classifier: Any, work: Workload, n_trees: int, **settings: Any
) -> Any:
    settings = {"max_features": work.max_features, "n_jobs": THREADS, "oob_score": False} | settings
    forest = (classifier if work.classify else regressor)(
        n_trees, random_state=work.seed, **settings
    )
    return forest.fit(work.X, work.y)


def fit_ours(work: Workload, n_trees: int, **settings: Any) -> Any:
    from skforest_ext import DecorrelatedForestClassifier, DecorrelatedForestRegressor

    settings = {"shrinkage": 0} | settings
    return _fit_like_sklearn(
        DecorrelatedForestRegressor, DecorrelatedForestClassifier, work, n_trees, **settings
    )


def fit_sklearn(work: Workload, n_trees: int, **settings: Any) -> Any:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    return _fit_like_sklearn(
        RandomForestRegressor, RandomForestClassifier, work, n_trees, **settings
    )


def fit_intelex(work: Workload, n_trees: int) -> Any:
    from sklearnex.ensemble import RandomForestClassifier, RandomForestRegressor

    return _fit_like_sklearn(RandomForestRegressor, RandomForestClassifier, work, n_trees)


class _YDF:
    def __init__(self, work: Workload, n_trees: int) -> None:
        import ydf

        ydf.verbose(0)
        self._model = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.CLASSIFICATION if work.classify else ydf.Task.REGRESSION,
            num_trees=n_trees,
            max_depth=-1,
            min_examples=1,
            num_candidate_attributes=work.max_features,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=THREADS,
            random_seed=work.seed + 1,
        ).train({"x": work.X, "y": work.y})

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._model.predict({"x": X}, num_threads=THREADS)


TRAINERS = {"ours": fit_ours, "scikit-learn": fit_sklearn, "intelex": fit_intelex, "YDF": _YDF}


def treelite_predictor(forest: Any) -> Predict:
    import treelite

    model = treelite.sklearn.import_model(forest)
    return lambda X: treelite.gtil.predict(model, X, nthread=THREADS).reshape(len(X), -1)


def onnx_predictor(forest: Any) -> Predict:
    """The operator that skl2onnx emits, filled from arrays: skl2onnx itself takes minutes."""
    import onnxruntime
    from onnx import TensorProto, helper

    trees = [estimator.tree_ for estimator in forest.estimators_]
    if sum(tree.node_count for tree in trees) > 30e6:
        raise MemoryError("An ONNX model cannot pass 2 GB.")

    def joined(read: Callable[[Any], np.ndarray]) -> np.ndarray:
        return np.concatenate([read(tree) for tree in trees])

    numbers = np.repeat(np.arange(len(trees)), [tree.node_count for tree in trees])
    nodes, is_leaf = (
        joined(lambda t: np.arange(t.node_count)),
        joined(lambda t: t.children_left < 0),
    )
    values = joined(lambda t: t.value[:, 0, t.value.shape[2] == 2 :]) / len(trees)
    leaves, targets = np.nonzero(values * is_leaf[:, None])
    node = helper.make_node(
        "TreeEnsembleRegressor", ["X"], ["y"], domain="ai.onnx.ml", n_targets=values.shape[1]
    )
    for name, (field, array) in {
        "nodes_treeids": ("ints", numbers),
        "nodes_nodeids": ("ints", nodes),
        "nodes_featureids": ("ints", joined(lambda t: np.maximum(t.feature, 0))),
        "nodes_modes": ("strings", np.where(is_leaf, b"LEAF", b"BRANCH_LEQ")),
        "nodes_values": ("floats", joined(lambda t: t.threshold)),
        "nodes_truenodeids": ("ints", joined(lambda t: np.maximum(t.children_left, 0))),
        "nodes_falsenodeids": ("ints", joined(lambda t: np.maximum(t.children_right, 0))),
        "nodes_missing_value_tracks_true": ("ints", joined(lambda t: t.missing_go_to_left)),
        "target_treeids": ("ints", numbers[leaves]),
        "target_nodeids": ("ints", nodes[leaves]),
        "target_ids": ("ints", targets),
        "target_weights": ("floats", values[leaves, targets]),
    }.items():
        attribute = node.attribute.add(name=name, type=field.upper())
        getattr(attribute, field).extend(array.tolist())
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None])] for name in "Xy"]
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    model = helper.make_model(
        helper.make_graph([node], "forest", *ends), opset_imports=opsets, ir_version=9
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda X: session.run(None, {"X": X})[0]


# These serve scikit-learn's fitted trees.
SERVERS = {"ONNX Runtime": onnx_predictor, "Treelite": treelite_predictor}
