"""How many members to grow, and when `n_estimators="auto"` has enough."""

from collections.abc import Iterator

import numpy as np

from skforest_ext.model.oob import Tally

# n_estimators="auto" adds a round of members until the out-of-bag error that is owed to
# their finite number is this share of it, or a negligible share of the target's variance.
ROUND, MIN_AUTO, MAX_AUTO = 25, 50, 2000
_SETTLED_SHARE, _NEGLIGIBLE_SHARE = 0.02, 1e-4


def _has_settled(tally: Tally) -> bool:
    error, owed = tally.squared_errors()
    scale, y = 1.0, tally.targets.numbers
    if not tally.targets.outputs.classes:
        deviations = y - np.average(y, axis=0, weights=tally.weights)
        scale = np.average(deviations**2, axis=0, weights=tally.weights).sum()
    return not owed > max(_SETTLED_SHARE * error, _NEGLIGIBLE_SHARE * scale)


def rounds(wanted: int | str, n_grown: int, tally: Tally | None) -> Iterator[range]:
    """The numbers of the members to grow next."""
    if isinstance(wanted, int):
        yield range(n_grown, wanted)
        return
    if tally is None:
        raise ValueError(
            'n_estimators="auto" needs out-of-bag rows: set bootstrap=True, and fit on more than '
            "one row or group."
        )
    while n_grown < MAX_AUTO and (n_grown < MIN_AUTO or n_grown % ROUND or not _has_settled(tally)):
        stop = max(n_grown // ROUND * ROUND + ROUND, MIN_AUTO)
        yield range(n_grown, stop)
        n_grown = stop
