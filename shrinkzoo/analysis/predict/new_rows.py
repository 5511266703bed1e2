"""New rows or bags, encoded as a fit's training rows were."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.data.bags import Grouping
from shrinkzoo.data.checks import as_offset, as_row_weights
from shrinkzoo.data.design.group_terms import GroupTerm
from shrinkzoo.data.design.sources import encode_sources
from shrinkzoo.data.observations import Observations
from shrinkzoo.data.sample import has_response, numbers_per_bag, response_columns
from shrinkzoo.data.sparse import SparseTable
from shrinkzoo.errors import InputError
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.base import Model
from shrinkzoo.models.design import DenseDesign, Membership
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.rows import Rows
from shrinkzoo.models.sparse import SparseDesign
from shrinkzoo.runtime.progress import notify


class NewRows(NamedTuple):
    rows: Rows
    table_index: pd.Index  # of X
    grouping: Grouping | None

    @property
    def index(self) -> pd.Index:
        """That of a result, which has a row per row of X, or per bag."""
        return self.grouping.ids if self.grouping else self.table_index

    def per_row(self, values: np.ndarray, name: str) -> np.ndarray:
        """From a number for each row of X, to one for each of `rows`."""
        return numbers_per_bag(self.grouping, values, name) if self.grouping else values

    @property
    def everywhere(self) -> np.ndarray:
        return np.ones(len(self.table_index), bool)


class Scored(NamedTuple):
    """The new rows that have a response."""

    rows: Rows
    positions: np.ndarray  # among all the new ones
    among: NewRows


def require_bags_match(model: Model, bags: object) -> None:
    if model.bagged and bags is None:
        raise InputError(f"The {model.name} model needs bags: the id of each row's bag.")
    if bags is not None and not model.bagged:
        raise InputError(f"bags are for the mil model, but this is {model.name}. Leave them out.")


def encode_inputs(setup: Setup, training: Rows, given: Observations) -> NewRows:
    """X and any bags alone."""
    require_bags_match(setup.model, given.bags)
    is_plain = setup.has_coefficients and setup.features.recipe.is_plain and not setup.group_terms
    if is_plain and (table := SparseTable.of(given.X)):
        units = setup.units.input_centre, setup.units.input_scale
        stored = setup.features.select_sparse(table)
        return NewRows(Rows(SparseDesign.encoding(stored, *units)), table.index, None)
    selected = setup.features.select(given.X, setup.group_columns)
    if given.bags is None:
        memberships = tuple(_membership(term, selected) for term in setup.group_terms.values())
        design = DenseDesign(setup.features.encode(selected), memberships)
        return NewRows(Rows(design), selected.index, None)
    grouping = Grouping.of(given.bags, given.X, selected)
    empty = np.sum(grouping.sizes == 0)
    if empty and not training.has_empty_bags:
        notify(f"No training bag was empty, so the results for {empty:,} empty bags are guesses.")
    instances = setup.features.encode(selected.iloc[grouping.rows])
    return NewRows(Rows(Bags.of(instances, grouping.sizes)), selected.index, grouping)


def _membership(term: GroupTerm, table: pd.DataFrame) -> Membership:
    membership = Membership(*term.encode(table))
    count = np.sum(membership.groups >= len(term.levels))
    if count:
        notify(
            f"In {count:,} of {len(table):,} rows the group in {term.label!r} is new or missing. "
            "Its effect is integrated over, so their intervals are wider."
        )
    return membership


def encode_to_predict(setup: Setup, training: Rows, given: Observations) -> NewRows:
    """With their offset, which must be given just if the training rows had one."""
    new = encode_inputs(setup, training, given)
    if given.response and "y" not in given.response:
        new = _with_known_columns(setup.likelihood, new, given)
    if given.offset is None and training.offset is not None:
        raise InputError(
            "This fit was trained with an offset, so these rows need one too. Give offset=0 for an "
            "exposure of one."
        )
    if given.offset is not None and training.offset is None:
        raise InputError("This fit was trained without an offset, so it takes none.")
    offset = as_offset(given.offset, given.X, new.everywhere)
    if offset is None:
        return new
    return new._replace(rows=replace(new.rows, offset=new.per_row(offset, "offset")))


def _with_known_columns(likelihood: Likelihood, new: NewRows, given: Observations) -> NewRows:
    for name in given.response.keys() - likelihood.known_columns:
        raise InputError(f"The {likelihood.name} likelihood takes no {name}.")
    response = likelihood.read_known(_response_columns(new, given))
    return new._replace(rows=replace(new.rows, response=response))


def _response_columns(new: NewRows, given: Observations) -> dict[str, pd.Series]:
    columns = response_columns(given, len(new.table_index), new.grouping)
    if new.grouping is None:
        return columns
    return {name: new.grouping.per_bag(column, name) for name, column in columns.items()}


def encode_to_score(setup: Setup, training: Rows, given: Observations) -> Scored:
    setup.likelihood.require_columns(given.response)
    new = encode_to_predict(setup, training, given)
    columns = _response_columns(new, given)
    known = np.flatnonzero(has_response(columns))
    rows = new.rows
    if len(known) < len(rows):
        notify(f"The outcome is missing in {len(rows) - len(known):,} rows, so they do not count.")
        columns = {name: column.iloc[known] for name, column in columns.items()}
        rows = rows.subset(known)
    response = setup.likelihood.read(columns, setup.encoding.labels)
    return Scored(replace(rows, response=response), known, new)


def encode_to_learn(setup: Setup, training: Rows, given: Observations) -> Rows:
    rows, known, new = encode_to_score(setup, training, given)
    weights = new.per_row(as_row_weights(given.weights, given.X, new.everywhere), "weights")[known]
    if not weights.any():
        raise InputError(
            "Every row with an outcome has weight zero, which leaves nothing to learn."
        )
    if new.grouping is None and not setup.source_columns:
        return replace(rows, weights=weights)
    if new.grouping is None:
        table = setup.features.select(given.X, setup.group_columns)
        sources = encode_sources(table, setup.source_columns, setup.recipes)
        return replace(rows, weights=weights, sources=None if sources is None else sources[known])
    ids = np.array([str(bag) for bag in new.index[known]])
    again = len(np.intersect1d(ids, training.ids))
    if again:
        notify(f"{again:,} bags have the ids of earlier ones, and count as new bags.")
    return replace(rows, weights=weights, ids=ids)


def as_each_takes_them(results: list[FitResult], given: Observations) -> list[Observations]:
    """An offset goes to the fits that were trained with one, if any was."""
    takes_offset = [result.rows.offset is not None for result in results]
    return [
        given if takes or not any(takes_offset) else replace(given, offset=None)
        for takes in takes_offset
    ]


def encode_held_out(results: list[FitResult], given: Observations) -> dict[FitResult, Rows]:
    """The same rows, to be scored by each of several fits."""
    if len({result.setup.likelihood.measure for result in results}) > 1:
        measures = dict.fromkeys(result.setup.likelihood.measure for result in results)
        raise InputError(f"The losses of fits to {' and to '.join(measures)} cannot be compared.")
    by_encoding: dict[str, Rows] = {}  # the fits of a path share one copy
    held_out = {}
    for result, own in zip(results, as_each_takes_them(results, given), strict=True):
        setup = result.setup
        reading = setup.likelihood.name, setup.encoding.labels, result.rows.offset is None
        key = repr((setup.features, setup.group_terms, setup.model.bagged, reading))
        if key not in by_encoding:
            by_encoding[key] = encode_to_score(setup, result.rows, own).rows
        held_out[result] = by_encoding[key]
    return held_out
