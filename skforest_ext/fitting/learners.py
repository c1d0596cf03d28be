"""The three ways to fit one member to a bag: fast grower, tree's own `fit`, any estimator."""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from skforest_ext.data.tables import take_columns
from skforest_ext.fitting.training_set import TrainingSet
from skforest_ext.jit.pointers import read_only
from skforest_ext.magnitudes import multiply_weights
from skforest_ext.model.members.base import Members
from skforest_ext.model.members.estimators import EstimatorMembers, values_of
from skforest_ext.model.members.trees import TreeMembers, shape_of
from skforest_ext.sampling.sampler import whole_draws
from skforest_ext.sampling.weights import class_factors
from skforest_ext.trees.criteria.catalogue import criterion_named
from skforest_ext.trees.grower.extras.random_cuts import tabulate_values
from skforest_ext.trees.grower.grow import Bag
from skforest_ext.trees.grower.grower import Ground, Grower
from skforest_ext.trees.grower.rules import features_per_split, read_signs
from skforest_ext.trees.grower.subsets import LevelCodes, tabulate_codes
from skforest_ext.trees.native.fit import fit_native_tree, scale_columns, scale_targets
from skforest_ext.trees.packed.forest import NO_VALUES, PackedTree, join_trees
from skforest_ext.trees.packed.keys import make_keys
from skforest_ext.trees.packed.unpacked import pack_tree
from skforest_ext.trees.ranks.sparse_table import build_tables


class Learner(ABC):
    """Holds what fitting needs and no more, since it may be sent to other machines."""

    engine = "sklearn"
    releases_gil = True
    seconds = 1.0  # a rough cost of one member, for sharing out the work

    def __init__(self, template: Any, data: TrainingSet, X: Any) -> None:
        self.template, self.X, self.sources = template, X, data.bootstrap.sources
        self.schema, self.outputs = data.schema, data.targets.outputs

    def with_max_features(self, max_features: int) -> Self:
        other = copy.copy(self)
        other.template = clone(self.template).set_params(max_features=max_features)
        return other

    @abstractmethod
    def learn(
        self, weights: np.ndarray, features: Any, seed: int, residuals: np.ndarray | None
    ) -> Any:
        """Fit to the training rows with `weights`, and to `residuals` in place of y, if given."""

    @abstractmethod
    def predict(self, member: Any, features: Any, rows: np.ndarray, hard: bool) -> np.ndarray:
        """The member's values for some of the caller's rows, as `Tally.add` takes them."""

    @abstractmethod
    def collect(
        self, fitted: list[Any], features: Any, templates: list[Any], n_jobs: int | None
    ) -> Members: ...


class TreeLearner(Learner):
    def __init__(self, template: Any, data: TrainingSet, n_features: int, has_trend: bool) -> None:
        super().__init__(template, data, data.matrix)
        outputs, self.n_features = self.outputs, n_features
        self.shape = shape_of(self.schema, outputs, bool(data.coarsened.any()))
        self.y = data.targets.numbers[self.sources]
        self.criterion = criterion_named(template.criterion)
        self.criterion.check_targets(self.y, has_trend)
        self.factors = None
        if getattr(template, "class_weight", None) is not None:
            self.factors = multiply_weights(
                class_factors(template.class_weight, data.targets, None)
            )[self.sources]

        self.shared, self.shared_items = NO_VALUES, np.full(len(self.y), -1, np.int32)
        if outputs.count == 1 and outputs.classes:
            self.shared_items = self.y[:, 0].astype(np.int32)
        elif outputs.count == 1 and not has_trend and self._has_pure_leaves():
            self.shared_items = data.target_ranks[0, data.kept_sources] - 1
            self.shared = np.empty(self.shared_items.max() + 1)
            self.shared[self.shared_items] = self.y[:, 0]

    def _has_pure_leaves(self) -> bool:
        """Otherwise a table of all targets would be larger than the trees that use it."""
        tree, enough = self.template, len(self.y) / 8
        is_deep = (
            2 ** min(tree.max_depth or 64, 64) >= enough
            and (tree.max_leaf_nodes or enough) >= enough
        )
        return is_deep and tree.min_samples_leaf == 1

    def _weigh(self, weights: np.ndarray) -> np.ndarray:
        return weights if self.factors is None else multiply_weights([weights, self.factors])

    @cached_property
    def _keys(self) -> Any:
        """Made once for all trees, in the process that grows them."""
        return self.X if sparse.issparse(self.X) else make_keys(self.X, self.shape.needs_float64)

    def find_leaves(self, member: PackedTree, rows: np.ndarray) -> np.ndarray:
        return member.find_leaves(self.shape, self._keys, rows)

    def predict(
        self, member: PackedTree, features: Any, rows: np.ndarray, hard: bool
    ) -> np.ndarray:
        return member.values_at(self.shape, self.find_leaves(member, rows), hard, terse=True)

    def collect(
        self, fitted: list[Any], features: Any, templates: list[Any], n_jobs: int | None
    ) -> Members:
        forest = join_trees(fitted, self.shape, n_jobs)
        return TreeMembers(self.template, self.schema, self.outputs, features, forest, templates)


class GrowerLearner(TreeLearner):
    engine = "fast"

    def __init__(self, template: Any, data: TrainingSet, n_features: int, has_trend: bool) -> None:
        super().__init__(template, data, n_features, has_trend)
        assert data.ranks is not None
        tables = build_tables(data.ranks, data.kept_sources, self.schema.subsets, data.n_jobs)
        is_random = template.splitter == "random"
        values = tabulate_values(self.X[data.kept], data.ranks) if is_random else None
        signs, n_levels = read_signs(template, *self.shape[:3]), int(self.schema.subset_sizes.max())
        self.ground = Ground(self.X, self.sources, *tables, self.shape, n_levels, signs, values)
        orders = {column: self.schema.orders.get(column) for column in self.schema.subsets}
        self.codes = tabulate_codes(self.X[self.sources if orders else []], orders)
        n_tried = min(features_per_split(template.max_features, n_features), n_features)
        depth = min(np.log2(len(self.y) + 1), template.max_depth or np.inf)
        self.seconds = 20e-6 + 3e-9 * len(self.y) * depth * (n_tried + 4)
        self._idle: list[tuple[Grower, Bag]] = []

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_idle": []}

    def _order_of(self, y: np.ndarray) -> np.ndarray:
        order = np.arange(len(y)) if self.criterion.adds_up else np.argsort(y[:, 0], kind="stable")
        return read_only(order.astype(np.int32))

    def _new_grower(self) -> tuple[Grower, Bag]:
        """With the parts of a bag that all trees share."""
        grower, n_distinct = (
            Grower(self.ground, self.template, self.n_features),
            self.ground.table.n_distinct,
        )
        parts = (
            self._order_of(self.y),
            NO_VALUES,
            self.y.T,
            self.shared_items,
            np.arange(self.shape.n_features, dtype=np.int32),
            ((self.schema.subset_sizes > 0) & (n_distinct > 2)).view(np.uint8),
        )
        return grower, Bag._make(
            [*map(read_only, parts), LevelCodes(*map(read_only, self.codes)), 0]
        )

    def learn(
        self, weights: np.ndarray, features: Any, seed: int, residuals: np.ndarray | None
    ) -> PackedTree:
        try:
            grower, common = self._idle.pop()
        except IndexError:
            grower, common = self._new_grower()
        # The complement names another stream than the one that drew the rows.
        bag = common._replace(weights=read_only(self._weigh(weights)), seed=~seed)
        if features is not None:
            bag = bag._replace(features=read_only(features))
        if residuals is not None:
            bag = bag._replace(order=self._order_of(residuals), targets=read_only(residuals.T))
        tree = grower.grow(bag, self.shared)
        self._idle.append((grower, common))
        return tree


class NativeLearner(TreeLearner):
    def __init__(self, template: Any, data: TrainingSet, n_features: int, has_trend: bool) -> None:
        super().__init__(template, data, n_features, has_trend)
        self.columns = scale_columns(data.matrix[self.sources], data.coarsened)
        self.targets = scale_targets(self.y, self.criterion)

    def learn(
        self, weights: np.ndarray, features: Any, seed: int, residuals: np.ndarray | None
    ) -> PackedTree:
        template = self.template
        if self.factors is not None:
            template = clone(template).set_params(class_weight=None)
        targets = self.targets if residuals is None else scale_targets(residuals, self.criterion)
        tree = fit_native_tree(
            template,
            self.columns,
            targets,
            self._weigh(weights),
            features,
            seed,
            self.shape,
            self.shared,
        )
        return pack_tree(tree, self.shape, self.shared)


class EstimatorLearner(Learner):
    """Gives each member its bag's rows of the caller's own X and labels, and no others."""

    releases_gil = False

    def __init__(self, template: Any, data: TrainingSet) -> None:
        super().__init__(template, data, data.table)
        self.y = data.targets.given[self.sources]
        self.seconds = 2e-3 + 20e-9 * data.matrix.size  # at the least
        self._takes_weights = has_fit_parameter(template, "sample_weight")
        self._seeded = sorted(
            name for name in template.get_params() if name.endswith("random_state")
        )

    def learn(
        self, weights: np.ndarray, features: Any, seed: int, residuals: np.ndarray | None
    ) -> Any:
        draws = whole_draws(weights, seed)
        rows = (
            np.flatnonzero(draws)
            if self._takes_weights
            else np.repeat(np.arange(len(draws)), draws)
        )
        y = self.y[rows] if residuals is None else residuals[rows].reshape(self.y[rows].shape)
        member = clone(self.template)
        member.set_params(**{name: (seed + i) % 2**31 for i, name in enumerate(self._seeded)})
        if self.outputs.classes and np.all(y == y[0]):
            member = DummyClassifier()  # many classifiers refuse a single class
        X = take_columns(_safe_indexing(self.X, self.sources[rows]), features)
        member.fit(X, y, **({"sample_weight": draws[rows]} if self._takes_weights else {}))
        return member

    def predict(self, member: Any, features: Any, rows: np.ndarray, hard: bool) -> np.ndarray:
        return values_of(
            member, take_columns(_safe_indexing(self.X, rows), features), self.outputs, hard
        )

    def collect(
        self, fitted: list[Any], features: Any, templates: list[Any], n_jobs: int | None
    ) -> Members:
        return EstimatorMembers(self.template, self.schema, self.outputs, features, fitted)
