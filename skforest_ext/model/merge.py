"""Making one model of some of a model's members, or of several models' members."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from skforest_ext.checks import number_labels
from skforest_ext.data.levels import MAX_LEVELS, Levels, are_rising_numbers, sort_levels
from skforest_ext.data.schema import Schema
from skforest_ext.data.targets import Outputs
from skforest_ext.model.model import Model


def without_bags(model: Model, why: str, **changes: Any) -> Model:
    return dataclasses.replace(
        model, bags=None, oob=None, calibration=None, why_no_oob=why, **changes
    )


def select_members(model: Model, numbers: Sequence[int], why: str) -> Model:
    if not len(numbers):
        raise ValueError("An ensemble needs at least one member.")
    picks = [(model.members, number) for number in numbers]
    return without_bags(
        model,
        why,
        members=model.members.gathered(picks, model.schema, model.outputs),
        trends=None if model.trends is None else model.trends[list(numbers)],
    )


def _schema_with_empty_columns_filled(model: Model, others: list[Schema]) -> Schema:
    """A shard cannot tell what a column without values holds, and no tree splits on it."""
    schema = model.schema
    for other in others:
        if other.n_features != schema.n_features:
            continue
        for column in other.kinds:
            is_unknown = column not in schema.kinds or schema.levels.get(column) == []
            if not is_unknown or other.levels.get(column) == [] or model.uses_feature(column):
                continue
            schema = dataclasses.replace(
                schema,
                kinds=schema.kinds | {column: other.kinds[column]},
                levels=schema.levels | {c: own for c, own in other.levels.items() if c == column},
                subsets=sorted({*schema.subsets, *{column}.intersection(other.subsets)}),
            )
    return schema


def _respell_levels(models: Sequence[Model]) -> list[Model]:
    """One shard's 1 may be another's "1". Each level gets the type in which it first came."""
    seen: dict[int, list[Any]] = {}
    respelt = []
    for model in models:
        levels = dict(model.schema.levels)
        for column in model.schema.subsets:
            levels[column] = Levels(seen.get(column, []), True).respell(levels[column])
            seen[column] = list({*seen.get(column, []), *levels[column]})
        schema = dataclasses.replace(model.schema, levels=levels)
        members = dataclasses.replace(model.members, schema=schema)
        respelt.append(dataclasses.replace(model, members=members))
    return respelt


def _merge_schemas(schemas: list[Schema]) -> Schema:
    first = schemas[0]
    for schema in schemas[1:]:
        if (schema.n_features, schema.names) != (first.n_features, first.names):
            raise ValueError(
                "The models must have the same features in the same order, but one has "
                f"{first.names or first.n_features} and another "
                f"{schema.names or schema.n_features}."
            )
        odd = {column for column, _ in schema.kinds.items() ^ first.kinds.items()}
        odd |= set(schema.subsets) ^ set(first.subsets)
        if odd:
            raise ValueError(
                f"Column {first.label(min(odd))} is not of the same kind in all the models."
            )
    levels = dict(first.levels)
    for column in levels:
        if all(schema.levels[column] == levels[column] for schema in schemas):
            continue
        are_own_codes = all(schema.lookups[column].are_own_codes for schema in schemas)
        levels[column] = sort_levels(level for schema in schemas for level in schema.levels[column])
        if not (column in first.subsets or (are_own_codes and are_rising_numbers(levels[column]))):
            raise ValueError(
                f"Column {first.label(column)} has other levels in each model, as ordered codes. "
                "Only subset splits (the fast engine, with categorical_features) can be aligned."
            )
        if len(levels[column]) > MAX_LEVELS:
            raise ValueError(f"Column {first.label(column)} has over {MAX_LEVELS:,} levels in all.")
    blanks = set(first.blanks).intersection(*(schema.blanks for schema in schemas))
    orders = first.orders if levels == first.levels else {}
    return dataclasses.replace(first, levels=levels, orders=orders, blanks=sorted(blanks))


def _merge_outputs(outputs: list[Outputs]) -> Outputs:
    if len({(each.count, each.classes is None) for each in outputs}) > 1:
        raise ValueError(
            "The models must all classify or all regress, with the same number of outputs."
        )
    if outputs[0].classes is None:
        return outputs[0]
    by_output = list(zip(*(each.classes or [] for each in outputs), strict=True))
    if any(len({isinstance(labels[0], str) for labels in output}) > 1 for output in by_output):
        raise ValueError("Some of the models have text labels and others numbers.")
    return Outputs(outputs[0].count, [number_labels(np.concatenate(o), "y")[0] for o in by_output])


def merge_models(models: Sequence[Model], why: str) -> Model:
    """One model in which every member has one vote. `why` explains the lack of OOB figures."""
    models = _respell_levels(models)
    first = models[0]
    if len({(type(model.members), model.hard, model.trends is None) for model in models}) > 1:
        raise ValueError(
            "The models must agree in voting, in trend, and in whether their members are trees."
        )
    schemas = [model.schema for model in models]
    schema = _merge_schemas([_schema_with_empty_columns_filled(model, schemas) for model in models])
    outputs = _merge_outputs([model.outputs for model in models])
    picks = [(model.members, number) for model in models for number in range(len(model))]
    return without_bags(
        first,
        why,
        members=first.members.gathered(picks, schema, outputs),
        needs_float64=any(model.needs_float64 for model in models),
        trends=None if first.trends is None else np.concatenate([model.trends for model in models]),
        shrinkage=first.shrinkage if len({model.shrinkage for model in models}) == 1 else np.nan,
        n_copies=sum(model.n_copies for model in models),
    )
