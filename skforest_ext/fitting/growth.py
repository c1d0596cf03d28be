"""The one loop that grows members, and tallies their out-of-bag predictions."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Self

import numpy as np

from skforest_ext.fitting.bag_fitter import Grown
from skforest_ext.fitting.runner import Runner
from skforest_ext.fitting.training_set import TrainingSet
from skforest_ext.jit.stream import spawn_seeds
from skforest_ext.model.members.base import Members
from skforest_ext.model.model import Model
from skforest_ext.model.oob import Tally

Watch = Callable[[Iterator[Grown]], Iterator[Grown]]


class Growth:
    def __init__(self, runner: Runner, data: TrainingSet) -> None:
        self._runner, self.fitter, self._data = runner, runner.fitter, data
        self.grown: list[Grown] = []
        self.tally = Tally(data.targets, data.score_weights) if self.fitter.wants_oob else None

    def _add(self, grown: Grown) -> None:
        if self.tally and grown.oob_rows is not None and grown.oob_values is not None:
            self.tally.add(grown.oob_rows, grown.oob_values)
        rows = grown.oob_rows if self.fitter.wants_leaves else None
        self.grown.append(grown._replace(oob_rows=rows, oob_values=None))

    def adopt(self, earlier: list[Grown]) -> None:
        """Take over members that were grown on this very data."""
        for grown in earlier:
            self._add(self.fitter.revisit(grown))

    def grow(self, root_seed: int, rounds: Iterable[range], watch: Watch = iter) -> Self:
        """Each round has the numbers of some seeds, and is asked for once the last is tallied."""
        seeds = (spawn_seeds(root_seed, len(numbers), numbers.start) for numbers in rounds)
        arriving = (grown for own in seeds for grown in self._runner.grow(own.tolist()))
        with contextlib.closing(arriving):  # or threads would go on growing after an interrupt
            for grown in watch(arriving):
                self._add(grown)
        return self

    def members(self) -> Members:
        learner, features = self.fitter.learner, None
        _, fitted, drawn, _, templates, *_ = zip(*self.grown, strict=True)
        if any(own is not None for own in drawn):
            everything = np.arange(learner.schema.n_features, dtype=np.int32)
            features = [everything if own is None else own for own in drawn]
        templates = tuple(learner.template if own is None else own for own in templates)
        return learner.collect([*fitted], features, [*templates], self._data.n_jobs)

    def tally_leaves(self, model: Model) -> Tally:
        """The out-of-bag predictions, from the leaves that the rows reached as the trees grew."""
        tally, forest = Tally(self._data.targets, self._data.score_weights), model.members.fitted
        for number, grown in enumerate(self.grown):
            if grown.oob_rows is not None:
                values = forest.values_at(number, grown.oob_leaves, model.hard, terse=True)
                offsets = grown.oob_offsets
                tally.add(grown.oob_rows, values if offsets is None else values + offsets)
        return tally
