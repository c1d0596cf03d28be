"""A fitted model as plain dicts, lists and arrays, which outlive any release's classes.

docs/stored-models.md describes the format. A change to it needs a new `FORMAT_VERSION` and a
migration from the old one.
"""

import functools
import itertools
import zlib
from typing import Any

import numpy as np

from skforest_ext.data.schema import Schema
from skforest_ext.data.targets import Outputs
from skforest_ext.jit.gate import admit, admit_count, require
from skforest_ext.model.members.base import Members
from skforest_ext.model.members.estimators import EstimatorMembers
from skforest_ext.model.members.trees import TreeMembers, shape_of
from skforest_ext.model.migrations import upgrade
from skforest_ext.model.model import Bags, Model
from skforest_ext.model.oob import OutOfBag
from skforest_ext.model.quantiles import Calibration, SeenRows
from skforest_ext.sampling.sampler import Sampler
from skforest_ext.trees.native.parameters import tree_from_state
from skforest_ext.trees.packed.codec import expand, forest_from_state, forest_to_state, squeeze
from skforest_ext.trees.packed.forest import PackedForest, join_trees
from skforest_ext.trees.packed.shrinkage import with_shrinkage

FORMAT_VERSION = 2
_CALIBRATION_ARRAYS = ("coefficients", "scaled_residuals", "weights", "bounds")


def _checksum(part: Any, total: int = 0) -> int:
    if isinstance(part, dict):
        return _checksum([[key, part[key]] for key in sorted(part)], total)
    if isinstance(part, list):
        total = zlib.crc32(b"[", total)
        for item in part:
            total = _checksum(item, total)
        return total
    if isinstance(part, np.ndarray):
        total = zlib.crc32(f"{part.dtype.str}{part.shape}".encode(), total)
        return zlib.crc32(part.ravel().view(np.uint8).data, total)
    return zlib.crc32(ascii(part).encode(), total)


def _in_native_order(part: Any) -> Any:
    """Loaders swap the bytes of other arrays, and the checksum would then fail."""
    if isinstance(part, dict):
        return {key: _in_native_order(item) for key, item in part.items()}
    if isinstance(part, list):
        return [*map(_in_native_order, part)]
    if isinstance(part, np.ndarray):
        return part.astype(part.dtype.newbyteorder("="), copy=False)
    return part


def _squeezed(array: np.ndarray | None) -> Any:
    return None if array is None else squeeze(array)


def _expanded(stored: Any) -> Any:
    return None if stored is None else expand(stored)


def _bags_to_state(bags: Bags) -> dict[str, Any]:
    sampler = bags.sampler
    return {
        "row_units": squeeze(sampler.row_units),
        "unit_weights": _squeezed(sampler.unit_weights),
        "sizes": [sampler.n_units, sampler.n_draws],
        "strata": squeeze(sampler.strata),
        "row_spans": _squeezed(sampler.row_spans),
        "replace": bool(sampler.replace),
        "seeds": bags.seeds,
        "weights": _squeezed(bags.weights),
        "is_grouped": bags.is_grouped,
        "fingerprints": [bags.fingerprint, bags.bag_fingerprint],
    }


def _bags_from_state(state: dict[str, Any]) -> Bags:
    (n_units, n_draws), unit_weights = state["sizes"], _expanded(state["unit_weights"])
    sampler = Sampler(
        expand(state["row_units"]),
        n_units,
        unit_weights,
        n_draws,
        bool(state["replace"]),
        expand(state["strata"]),
        _expanded(state["row_spans"]),
    )
    fingerprint, bag_fingerprint = state["fingerprints"]
    return Bags(
        sampler,
        expand(state["seeds"]),
        _expanded(state["weights"]),
        state["is_grouped"],
        fingerprint,
        bag_fingerprint,
    )


def _calibration_to_state(calibration: Calibration) -> dict[str, Any]:
    forest, seen = calibration.noise_forest, calibration.seen
    return {name: squeeze(getattr(calibration, name)) for name in _CALIBRATION_ARRAYS} | {
        "noise_forest": None if forest is None else forest_to_state(forest),
        "n_effective": calibration.n_effective,
        "seen": seen and [squeeze(seen.numbers), squeeze(seen.noises)],
    }


def _calibration_from_state(
    state: dict[str, Any], schema: Schema, outputs: Outputs, needs_float64: bool, oob: Any
) -> Calibration:
    forest = state["noise_forest"]
    if forest is not None:
        forest = _read_forest(forest, schema, outputs)
        if needs_float64 and not forest.shape.needs_float64:  # as format 1 could have it
            forest = join_trees(forest, forest.shape._replace(needs_float64=True))
    arrays = {name: expand(state[name]) for name in _CALIBRATION_ARRAYS}
    seen = None
    if state["seen"] is not None:
        numbers, noises = map(expand, state["seen"])
        admit(numbers, "intervals' rows", np.integer, (None,), (0, len(oob.values) - 1))
        seen = SeenRows(numbers, oob.values[numbers], noises)
    return Calibration(forest, seen=seen, n_effective=state["n_effective"], **arrays)


def _read_forest(state: dict[str, Any], schema: Schema, outputs: Outputs) -> PackedForest:
    shape = shape_of(schema, outputs, False)
    forest = forest_from_state(state, shape, schema.subset_sizes)
    for shares in outputs.shares(forest.own_values) if outputs.classes else []:
        admit(shares, "class shares", np.float64, (None, None), (0, 1 + 1e-9))
        require(np.all(abs(shares.sum(axis=1) - 1) < 1e-9), "class shares")
    return forest


def _oob_to_state(oob: OutOfBag, model: Model) -> dict[str, Any]:
    """Shrunk shares do not repeat, but the last is what the others leave, up to a few roundings."""
    values, last_gaps = oob.values, None
    if model.shrinkage and model.outputs.classes and model.outputs.count == 1:
        values, last = values[:, :-1], values[:, -1].copy()
        last_gaps = squeeze(last.view(np.int64) - _left_over(values))
    return {"values": squeeze(values), "last_gaps": last_gaps, "counts": squeeze(oob.counts)}


def _left_over(shares: np.ndarray) -> np.ndarray:
    """As bits, and summed in one order on every machine."""
    return functools.reduce(np.subtract, np.nan_to_num(shares.T), np.ones(len(shares))).view(
        np.int64
    )


def _oob_from_state(state: dict[str, Any], score: Any) -> OutOfBag:
    values = expand(state["values"])
    if state["last_gaps"] is not None:
        last = expand(state["last_gaps"]) + _left_over(values)
        values = np.column_stack([values, last.view(np.float64)])
    return OutOfBag(values, expand(state["counts"]), score)


def _labels_to_state(labels: np.ndarray) -> Any:
    if labels.dtype != object:
        return labels
    return [label.item() if isinstance(label, np.generic) else label for label in labels.tolist()]


def model_to_state(model: Model) -> dict[str, Any]:
    schema, members, classes = model.schema, model.members, model.outputs.classes
    forest, unchecked = members.state()
    checked = {
        "n_features": schema.n_features,
        "names": schema.names,
        "kinds": [
            [column, kind, schema.levels.get(column)] for column, kind in schema.kinds.items()
        ],
        "subsets": schema.subsets,
        "orders": [[column, order] for column, order in schema.orders.items()],
        "blanks": schema.blanks,
        "n_outputs": model.outputs.count,
        "classes": classes and [_labels_to_state(labels) for labels in classes],
        "forest": forest,
        "features": members.features,
        "engine": model.engine,
        "hard": model.hard,
        "needs_float64": model.needs_float64,
        "trends": model.trends,
        "n_copies": model.n_copies,
        "shrinkage": model.shrinkage,
        "bags": model.bags and _bags_to_state(model.bags),
        "oob": model.oob and _oob_to_state(model.oob, model),
        "why_no_oob": model.why_no_oob,
        "calibration": model.calibration and _calibration_to_state(model.calibration),
    }
    checked = _in_native_order(checked)
    return {
        "format": FORMAT_VERSION,
        "checked": checked,
        "checksum": _checksum(checked),
        **unchecked,
        "oob_score": model.oob and model.oob.score,
        "oob_scoring": model.oob_scoring,
    }


def _read_model(state: dict[str, Any]) -> Model:
    parts = state["checked"]
    schema = Schema(
        parts["n_features"],
        parts["names"],
        {column: kind for column, kind, _ in parts["kinds"]},
        {column: levels for column, _, levels in parts["kinds"] if levels is not None},
        parts["subsets"],
        dict(parts["orders"]),
        parts["blanks"],
    )
    classes = parts["classes"] and [
        np.array(labels, object if isinstance(labels, list) else None)
        for labels in parts["classes"]
    ]
    outputs, trends = Outputs(parts["n_outputs"], classes), _expanded(parts["trends"])
    features = parts["features"] and [expand(own) for own in parts["features"]]
    members: Members
    if parts["forest"] is None:
        members = EstimatorMembers(
            state["template"], schema, outputs, features, state["estimators"]
        )
    else:
        forest = _read_forest(parts["forest"], schema, outputs)
        require(forest.shape.needs_float64 == parts["needs_float64"], "trees' shapes")
        forest = with_shrinkage(forest, expand(parts["forest"]["strengths"]))
        counts = [
            admit_count(count, "templates", 1, len(forest)) for _, count in state["templates"]
        ]
        require(sum(counts) == len(forest), "templates")
        runs = ([tree_from_state(own)] * count for own, count in state["templates"])
        templates = [*itertools.chain(*runs)]
        members = TreeMembers(
            tree_from_state(state["template"]), schema, outputs, features, forest, templates
        )
    oob = parts["oob"] and _oob_from_state(parts["oob"], state["oob_score"])
    return Model(
        members,
        parts["engine"],
        bool(parts["hard"]),
        bool(parts["needs_float64"]),
        trends,
        parts["n_copies"],
        parts["bags"] and _bags_from_state(parts["bags"]),
        oob,
        state["oob_scoring"],
        parts["why_no_oob"],
        parts["calibration"]
        and _calibration_from_state(
            parts["calibration"], schema, outputs, parts["needs_float64"], oob
        ),
        float(parts["shrinkage"]),
    )


def model_from_state(state: Any) -> Model:
    try:
        if admit_count(state["format"], "format numbers", 1, 2**31) <= FORMAT_VERSION:
            if _checksum(state["checked"]) != state["checksum"]:
                raise ValueError("Its checksum does not match.")
            return _read_model(upgrade(state))
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise ValueError(f"The stored model is damaged: {error}") from error
    raise ValueError(
        f"The stored model has format {state['format']}, but this skforest_ext reads up to "
        f"{FORMAT_VERSION}. Upgrade skforest_ext to load it."
    )
