"""A user's own groups of columns, each of which shares one scale."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from shrinkzoo.data.design.encoder import Features
from shrinkzoo.errors import InputError


def read_column_groups(
    given: object, features: Features, unshrunk: Collection[str]
) -> dict[str, list[str]]:
    """The predictors in each group. A category brings all of its indicators."""
    if given is None:
        return {}
    is_listed = isinstance(given, Mapping) and all(
        isinstance(names, Iterable) and not isinstance(names, str) for names in given.values()
    )
    if not (isinstance(given, Mapping) and is_listed):
        raise InputError('column_groups must list columns by group, as in {"name": ["a", "b"]}.')
    terms = np.array(features.terms)
    owners: dict[str, str] = {}
    groups = {}
    for group, names in given.items():
        places = features.positions(set(map(str, names)), "column_groups")
        members = np.flatnonzero(np.isin(terms, terms[list(places)]))
        groups[str(group)] = [features.names[place] for place in members]
        for name in groups[str(group)]:
            if name in unshrunk:
                raise InputError(f"{name!r} is unshrunk, so it has no scale to share in {group!r}.")
            if owners.setdefault(name, group) != group:
                raise InputError(
                    f"{name!r} is in the column groups {owners[name]!r} and {group!r}, but can "
                    "share only one scale. Choose one, or give each a copy of the column."
                )
    return groups
