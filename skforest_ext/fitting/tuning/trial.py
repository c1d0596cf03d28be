"""Judging grown trees on their out-of-bag rows, under several strengths of shrinkage at once."""

from typing import Any, cast

import numpy as np

from skforest_ext.fitting.bag_fitter import BagFitter, Grown
from skforest_ext.fitting.growth import Growth
from skforest_ext.fitting.learners import TreeLearner
from skforest_ext.fitting.settings import Settings
from skforest_ext.fitting.training_set import TrainingSet
from skforest_ext.jit.lanes import LANES, aligned_empty
from skforest_ext.magnitudes import multiply_weights
from skforest_ext.sampling.bootstrap import Bootstrap
from skforest_ext.sampling.weights import balancing_factors
from skforest_ext.trees.packed.shrinkage import add_trial_errors, trace_lineage

_TRIAL_TREES, _TRIAL_VALUES, _LEAST_TRIAL_ROWS = 40, 40_000, 1000


class Trial:
    """Some training rows on which to judge trees, under the weights that they were trained with."""

    def __init__(self, settings: Settings, data: TrainingSet, most_rows: int = 2**31) -> None:
        bootstrap, outputs = data.bootstrap, data.targets.outputs
        size = min(max(_TRIAL_VALUES // outputs.width, _LEAST_TRIAL_ROWS), most_rows)
        sample, self.size = bootstrap.sample(size), size
        rows, self._weights, self._sample = (
            bootstrap.sources[sample],
            bootstrap.weights[sample],
            sample,
        )
        self._truths = outputs.ideal_values(data.targets.numbers[rows])
        # Each output counts as much as in R2, or the largest would choose for all.
        spreads = np.ones(outputs.width) if outputs.classes else self._truths.std(axis=0)
        self._scales = 1 / np.where(spreads > 0, spreads, np.inf)
        if settings.balance_each_bag:
            factors = balancing_factors(data.targets.numbers[rows], self._weights)
            self._weights = multiply_weights([*factors, self._weights])
        self.places = np.full(len(data.targets.numbers), -1, np.int32)
        self.places[rows] = np.arange(len(rows))
        self.draw = weight_of_a_draw(bootstrap)

    def _out_of_bag(self, fitter: BagFitter, grown: Grown) -> tuple[np.ndarray, np.ndarray, Any]:
        """The places that a tree did not see, their leaves, and its trend's values for them."""
        if fitter.bootstrap.sampler.row_spans is None and grown.oob_leaves is not None:
            judged = np.flatnonzero(self.places[grown.oob_rows] >= 0)
            offsets = None if grown.oob_offsets is None else grown.oob_offsets[judged]
            return self.places[grown.oob_rows][judged], grown.oob_leaves[judged], offsets
        # Each observation of a row of counts is in other bags, as it would be if written out.
        bootstrap = fitter.bootstrap
        weights = bootstrap.row_weights(bootstrap.sampler.draw(grown.seed))
        places = np.flatnonzero(weights[self._sample] == 0).astype(np.int32)
        rows = bootstrap.sources[self._sample[places]]
        leaves = (
            cast(TreeLearner, fitter.learner).find_leaves(grown.member, rows)
            if len(rows)
            else rows.copy()
        )
        return (
            places,
            leaves,
            None if grown.trend is None else fitter.trend_values(grown.trend)[rows],
        )

    def errors(self, growth: Growth, strengths: np.ndarray, n_trees: int) -> np.ndarray:
        """By row and for eight strengths, the squared error to expect of `n_trees` such trees.

        Each row's is times its share of the weight, so that they add up to the mean.
        """
        shape, (n_rows, width) = cast(TreeLearner, growth.fitter.learner).shape, self._truths.shape
        sums, lanes = (
            aligned_empty(n_rows * (width + 1) * LANES, float),
            aligned_empty(LANES, float),
        )
        scratch, counts = aligned_empty(width * LANES, float), np.zeros(n_rows)
        sums[:], lanes[:] = 0, strengths * self.draw
        for grown in growth.grown[:_TRIAL_TREES]:
            (places, leaves, offsets), truths = self._out_of_bag(growth.fitter, grown), self._truths
            if offsets is not None:
                truths = truths.copy()
                truths[places] -= offsets
            lineage = trace_lineage(grown.member, shape)
            add_trial_errors(lineage, leaves, places, truths, self._scales, lanes, scratch, sums)
            counts[places] += 1
        rows = np.flatnonzero(counts > 1)
        totals, counts = sums.reshape(n_rows, width + 1, LANES)[rows], counts[rows, None]
        # Two trees' errors have a mean product that is the error of endless trees.
        alone = totals[:, -1] / counts
        endless = (np.square(totals[:, :-1]).sum(axis=1) - totals[:, -1]) / (counts * (counts - 1))
        shares = self._weights[rows, None] / self._weights[rows].sum()
        return (endless + (alone - endless) / n_trees) * shares


def weight_of_a_draw(bootstrap: Bootstrap) -> float:
    """Without replacement, trees get the user's weights, whose scale must not matter."""
    is_scaled = bootstrap.factors is not None and not bootstrap.sampler.replace
    return float(bootstrap.weights.mean()) if is_scaled else 1.0
