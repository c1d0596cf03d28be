"""Bringing the stored state of each released format up to the present one."""

from typing import Any

import numpy as np

from skforest_ext.trees.packed.codec import expand


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    parts = state["checked"] | {"orders": [], "blanks": []}
    if parts["forest"] and parts["forest"]["shape"][2] == 1:  # the one class had a share of 0.5
        shares = np.ones_like(expand(parts["forest"]["own_values"]))
        parts["forest"] = parts["forest"] | {"own_values": shares}
    templates = parts["forest"] and [[state["template"], len(parts["forest"]["criteria"])]]
    return state | {"format": 2, "checked": parts, "templates": templates}


_STEPS = {1: _from_format_1}


def upgrade(state: dict[str, Any]) -> dict[str, Any]:
    while state["format"] in _STEPS:
        state = _STEPS[state["format"]](state)
    return state
