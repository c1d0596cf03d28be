"""A model of trees as an ONNX graph, from the user's columns to the predictions."""

import itertools
from typing import Any

import numpy as np

from skforest_ext.data.schema import Schema
from skforest_ext.data.targets import Outputs
from skforest_ext.model.model import Model
from skforest_ext.model.trend import LinearModel
from skforest_ext.trees.native.parameters import is_tree
from skforest_ext.trees.packed.unpacked import UnpackedTree

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError as error:
    raise ImportError(
        'to_onnx() needs the onnx package: install it, or the "onnx" extra.'
    ) from error

_ML = "ai.onnx.ml"
_AT_MOST, _MEMBER = 0, 6  # modes of a TreeEnsemble's nodes
_MOST_BYTES, _BYTES_PER_LEAF = 2**31 - 2**20, 40


def _refusal(reason: str) -> ValueError:
    return ValueError(f"This model cannot be written as ONNX: {reason}.")


class _Graph:
    """Names its own values, apart from the user's columns."""

    def __init__(self, taken: list[str]) -> None:
        self._taken, self._numbers = set(taken), itertools.count()
        self.proto = helper.make_graph([], "forest", [], [])

    def _name(self, wanted: str) -> str:
        while wanted in self._taken:
            wanted += "_"
        return wanted

    def _constant(self, value: Any) -> str:
        name = self._name(f"constant {next(self._numbers)}")
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def input(self, name: str, dtype: Any, shape: list[Any]) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.proto.input.append(helper.make_tensor_value_info(name, kind, ["N", *shape]))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: list[int]) -> None:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.add("Reshape", value, [-1, *shape])
        self.proto.node[-1].output[0] = self._name(name)
        self.proto.output.append(
            helper.make_tensor_value_info(self._name(name), kind, ["N", *shape])
        )

    def add(self, operator: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """An input that is not the name of a value becomes a constant."""
        names = [own if isinstance(own, str) else self._constant(own) for own in inputs]
        name = self._name(f"{operator} {next(self._numbers)}")
        self.proto.node.append(
            helper.make_node(operator, names, [name], domain=domain, **attributes)
        )
        return name


def _as_tensor_values(values: list[Any]) -> np.ndarray:
    """Levels are doubles if all of them can be, and otherwise strings."""
    if all(not isinstance(value, str) and abs(value) <= 2**53 for value in values):
        return np.array(values, np.float64)
    return np.array([*map(str, values)], object)


def _codes_of(graph: _Graph, values: str, schema: Schema, column: int) -> str:
    levels, lookup = schema.levels[column], schema.lookups[column]
    keys = _as_tensor_values(levels)
    if len(set(keys.tolist())) < len(keys):
        raise _refusal(
            f"column {schema.label(column)} has a number and a text that are spelt alike"
        )
    tensors = {
        "keys_tensor": keys,
        "values_tensor": np.arange(len(keys)),
        "default_tensor": np.array([len(keys)]),
    }
    places = graph.add(
        "LabelEncoder",
        values,
        domain=_ML,
        **{name: numpy_helper.from_array(own) for name, own in tensors.items()},
    )
    unknown = -1 if column in schema.subsets else np.nan  # which no subset lists
    codes = [*(lookup.code(level, "") for level in levels), unknown]
    return graph.add("Gather", np.array(codes, np.float64), places)


def _read_features(graph: _Graph, model: Model) -> str:
    """As the matrix that the trees compare."""
    schema, columns = model.schema, []
    if schema.names and not all(schema.names):
        raise _refusal("a column has an empty name")
    X = "" if schema.names else graph.input("X", np.float64, [schema.n_features])
    for column in range(schema.n_features if schema.names or schema.levels else 0):
        levels = schema.levels.get(column, [])
        dtype = _as_tensor_values(levels).dtype
        if schema.names:
            values = graph.input(schema.names[column], dtype, [])
        elif dtype.kind == "O":
            raise _refusal(
                f"column {column} holds text, which one array of numbers cannot; fit on a frame"
            )
        else:
            values = graph.add("Gather", X, column, axis=1)
        values = _codes_of(graph, values, schema, column) if levels else values
        columns.append(graph.add("Unsqueeze", values, [1]))
    X = graph.add("Concat", *columns, axis=1) if columns else X
    if model.needs_float64:
        return X
    rounded = graph.add("Cast", X, to=onnx.TensorProto.FLOAT)
    return graph.add("Cast", rounded, to=onnx.TensorProto.DOUBLE)


def _split_attributes(tree: UnpackedTree, n_splits: int, n_leaves: int) -> dict[str, np.ndarray]:
    """After so many splits and leaves of earlier trees. A lone leaf gets a split, to itself."""
    is_leaf = tree.left < 0
    splits = np.flatnonzero(~is_leaf) if len(is_leaf) > 1 else np.zeros(1, int)
    numbers = np.where(is_leaf, n_leaves + is_leaf.cumsum(), n_splits + (~is_leaf).cumsum()) - 1
    is_subset, missing_right = np.isin(splits, list(tree.subsets)), tree.missing_right[splits]
    # A subset lists the levels that do not go where missing values go.
    sides = tree.left[splits], tree.right[splits]
    if_true, if_false = np.where(is_subset & ~missing_right, sides[::-1], sides)
    members = [np.append(tree.subsets[node], np.nan) for node in splits[is_subset].tolist()]
    return {
        "nodes_featureids": tree.features[splits],
        "nodes_truenodeids": numbers[if_true],
        "nodes_falsenodeids": numbers[if_false],
        "nodes_trueleafs": is_leaf[if_true] * 1,
        "nodes_falseleafs": is_leaf[if_false] * 1,
        "nodes_missing_value_tracks_true": (~missing_right & ~is_subset) * 1,
        "tree_roots": np.array([n_splits]),
        "nodes_modes": np.where(is_subset, _MEMBER, _AT_MOST).astype(np.uint8),
        "nodes_splits": np.where(is_subset | is_leaf[splits], 0.0, tree.thresholds[splits]),
        "membership_values": np.concatenate([np.empty(0), *members]),
    }


def _mean_of_trees(graph: _Graph, model: Model, X: str) -> str:
    """A leaf can hold one number. For more, each tree gives its leaf's row in a table."""
    members, width, n_trees = model.members.as_trees(), model.outputs.width, len(model)
    parts, tables, n_splits, n_leaves = [], [np.empty((0, width))], 0, 0
    for number, tree in enumerate(map(members.unpacked, range(n_trees))):
        leaves = np.flatnonzero(tree.left < 0).astype(np.int32)
        values = members.fitted.values_at(number, leaves, model.hard)
        if width > 1:
            table, rows = np.unique(values, axis=0, return_inverse=True)
            values = rows + float(sum(map(len, tables)))
            tables.append(table)
        targets = np.full(len(leaves), number * (width > 1))
        own = _split_attributes(tree, n_splits, n_leaves)
        parts.append(own | {"leaf_weights": values.ravel(), "leaf_targetids": targets})
        n_splits, n_leaves = n_splits + len(own["nodes_modes"]), n_leaves + len(leaves)

    sums = graph.add(
        "TreeEnsemble", X, domain=_ML, n_targets=n_trees if width > 1 else 1, aggregate_function=1
    )
    attributes = graph.proto.node[-1].attribute
    for name in parts[0]:
        joined = np.concatenate([own[name] for own in parts])
        if joined.dtype == np.int64:  # the helper would look at each of millions
            attributes.add(name=name, type=onnx.AttributeProto.INTS).ints.extend(joined.tolist())
        elif len(joined):
            attributes.append(helper.make_attribute(name, numpy_helper.from_array(joined)))
    if width > 1:
        places = graph.add("Cast", sums, to=onnx.TensorProto.INT64)
        sums = graph.add(
            "ReduceSum", graph.add("Gather", np.concatenate(tables), places), [1], keepdims=0
        )
    return graph.add("Div", sums, float(n_trees))


def _with_trend(graph: _Graph, trend: LinearModel, X: str, values: str) -> str:
    is_absent = graph.add("IsNaN", X)
    gaps = graph.add("Where", is_absent, 0.0, graph.add("Sub", X, trend.centres))
    absences = graph.add("Cast", is_absent, to=onnx.TensorProto.DOUBLE)
    for term in (
        graph.add("MatMul", gaps, trend.slopes.T),
        graph.add("MatMul", absences, trend.if_missing.T),
        trend.intercepts,
    ):
        values = graph.add("Add", values, term)
    return values


def _write_outputs(graph: _Graph, outputs: Outputs, values: str) -> None:
    shape = [outputs.count] * (outputs.count > 1)
    if outputs.classes is None:
        graph.output("prediction", values, np.float64, shape)
        return
    labels = np.concatenate([np.resize(own, outputs.n_classes) for own in outputs.classes])
    if labels.dtype.kind not in "bf":
        labels = (
            labels.astype(np.int64)
            if labels.dtype.kind in "iu"
            else labels.astype(str).astype(object)
        )
    shares = graph.add("Reshape", values, [-1, outputs.count, outputs.n_classes])
    winners = graph.add("ArgMax", shares, axis=2, keepdims=0)
    places = graph.add("Add", winners, np.arange(outputs.count) * outputs.n_classes)
    graph.output("label", graph.add("Gather", labels, places), labels.dtype, shape)
    graph.output("probabilities", values, np.float64, [*shape, outputs.n_classes])


def to_onnx_model(
    model: Model, calibration: tuple[float, float, np.ndarray] | None = None
) -> onnx.ModelProto:
    """`calibration` is a smoothing, a power, and a factor for each class."""
    if not is_tree(model.members.template):
        raise _refusal("its members are not trees")
    forest = model.members.as_trees().fitted
    n_values = (forest.shrunk.values if forest.shrunk else forest.own_values).size * (
        forest.shape.width > 1
    )
    n_bytes = _BYTES_PER_LEAF * len(forest.leaf_rows) + 8 * (n_values + len(forest.pool))
    if n_bytes > _MOST_BYTES:
        raise _refusal(
            f"it would take about {n_bytes / 1e9:.1f} GB, and the format holds 2; use fewer trees, "
            "or a larger min_samples_leaf"
        )
    graph = _Graph(model.schema.names or [])
    X = _read_features(graph, model)
    values = _mean_of_trees(graph, model, X)
    if model.trends is not None:
        values = _with_trend(graph, model.mean_trend, X, values)
    if calibration is not None:
        smoothing, power, factors = calibration
        scores = graph.add("Mul", graph.add("Log", graph.add("Add", values, smoothing)), power)
        values = graph.add("Softmax", graph.add("Add", scores, np.log(factors)), axis=1)
    _write_outputs(graph, model.outputs, values)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_ML, 5)]
    return helper.make_model(
        graph.proto, opset_imports=opsets, ir_version=10, producer_name="skforest_ext"
    )
