"""Bringing the stored state of each released format up to the present one."""

from typing import Any


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    parts = state["checked"] | {"orders": [], "blanks": []}
    templates = parts["forest"] and [[state["template"], len(parts["forest"]["criteria"])]]
    return state | {"format": 2, "checked": parts, "templates": templates}


_STEPS = {1: _from_format_1}


def upgrade(state: dict[str, Any]) -> dict[str, Any]:
    while state["format"] in _STEPS:
        state = _STEPS[state["format"]](state)
    return state
