"""A fit's group-level effects: how their draws are kept, and what is shown of them.

A term named group1 is kept in the user's units, as `group1` on axes (chain, draw, level, effect),
with a class axis for a softmax; `group1_sd`; and, if its effects are correlated, `group1_cor`.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from shrinkzoo.analysis.setup import Setup
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Draw

_WATCHED = 200  # effects of each term


def kept_names(setup: Setup) -> set[str]:
    return {name + part for name in setup.group_terms for part in ("", "_sd", "_cor")}


def to_user_units(draws: Draw, setup: Setup) -> Arrays:
    kept = {}
    for name, term in setup.group_terms.items():
        unscaling = setup.encoding.scale * term.unscaling
        effects = np.asarray(draws.weights[name])
        if len(unscaling) == 1:  # a large run's float32 stays
            effects = effects * unscaling.item()
        else:
            effects = np.einsum("ab,...bo->...ao", unscaling, effects)
        kept[name] = effects[..., 0] if effects.shape[-1] == 1 else effects

        roots = unscaling @ np.asarray(draws.roots[name], float)
        kept[f"{name}_sd"] = np.linalg.norm(roots, axis=-1)
        if term.correlated:
            directions = roots / kept[f"{name}_sd"][..., None]
            kept[f"{name}_cor"] = directions @ directions.mT
    return kept


def covariance_roots(draws: Arrays, name: str) -> np.ndarray:
    """Of a level's effects, on axes (chain, draw, effect, effect)."""
    sds = draws[f"{name}_sd"][..., None]
    if f"{name}_cor" not in draws:
        return sds * np.eye(sds.shape[-2])
    variances, axes = np.linalg.eigh(draws[f"{name}_cor"])
    return sds * (axes * np.sqrt(variances.clip(0))[..., None, :]) @ axes.mT


def sds_and_correlations(draws: Arrays, setup: Setup) -> Iterator[tuple[str, np.ndarray]]:
    """Their rows of the summary."""
    for name, term in setup.group_terms.items():
        for place, effect in enumerate(term.effects):
            of = term.label if term.intercept and not place else f"{effect}|{term.label}"
            yield f"sd({of})", draws[f"{name}_sd"][..., place]
        pairs = combinations(enumerate(term.effects), 2) if term.correlated else ()
        for (a, one), (b, other) in pairs:
            yield f"cor({one},{other}|{term.label})", draws[f"{name}_cor"][..., a, b]


def watched(draws: Arrays, setup: Setup) -> Iterator[tuple[list[str], np.ndarray]]:
    """The names and draws of evenly spaced effects, which must have mixed."""
    for name, term in setup.group_terms.items():
        flat = draws[name].reshape(*draws[name].shape[:2], -1)
        count = flat.shape[2]
        places = np.linspace(0, count - 1, min(count, _WATCHED)).astype(int)
        levels = (term.levels[x] for x in places // (count // len(term.levels)))
        names = [f"an effect of {term.label} {':'.join(level)!r}" for level in levels]
        yield names, flat[..., places].astype(float)


def coordinates(setup: Setup) -> tuple[dict[str, tuple[str, ...]], dict[str, Any]]:
    """For ArviZ: each array's axes, and the labels along those."""
    dims: dict[str, tuple[str, ...]] = {}
    labels = {}
    for name, term in setup.group_terms.items():
        level, effect, other = (f"{name}_{axis}" for axis in ("level", "effect", "other_effect"))
        dims[name] = level, effect, "class"
        dims[f"{name}_sd"] = (effect,)
        dims[f"{name}_cor"] = effect, other
        labels[level] = [":".join(texts) for texts in term.levels]
        labels[effect] = labels[other] = term.effects
    return dims, labels
