"""Bringing the stored state of each released format up to the present one."""

from typing import Any

import numpy as np

from skforest_ext.trees.packed.codec import expand


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    parts, templates = state["checked"] | {"orders": [], "blanks": [], "shrinkage": 0.0}, None
    if forest := parts["forest"]:
        templates = [[state["template"], len(forest["criteria"])]]
        parts["forest"] = forest | {"strengths": np.zeros(len(forest["criteria"]))}
        if forest["shape"][2] == 1:  # the one class had a share of 0.5
            parts["forest"]["own_values"] = np.ones_like(expand(forest["own_values"]))
    parts["oob"] = parts["oob"] and parts["oob"] | {"last_gaps": None}
    if calibration := parts["calibration"]:
        unbounded = np.repeat(
            [[-np.inf], [np.inf]], expand(calibration["coefficients"]).shape[1], axis=1
        )
        parts["calibration"] = calibration | {"seen": None, "bounds": unbounded}
    if bags := parts["bags"]:
        parts["bags"] = bags | {"strata": np.array([0, bags["sizes"][0]]), "row_spans": None}
    return state | {"format": 2, "checked": parts, "templates": templates}


_STEPS = {1: _from_format_1}


def upgrade(state: dict[str, Any]) -> dict[str, Any]:
    while state["format"] in _STEPS:
        state = _STEPS[state["format"]](state)
    return state
