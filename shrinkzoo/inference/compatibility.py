"""Which models, likelihoods and priors a method serves, found by asking its own `validate`."""

from collections.abc import Iterator
from dataclasses import fields
from itertools import product
from typing import Any

import numpy as np

from shrinkzoo.choices import Choice, Registry
from shrinkzoo.errors import InputError
from shrinkzoo.inference.base import Method
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.design import DenseDesign
from shrinkzoo.models.joint import Target
from shrinkzoo.models.layout import Layout
from shrinkzoo.models.likelihoods import LIKELIHOODS
from shrinkzoo.models.likelihoods.base import Encoding
from shrinkzoo.models.priors import PRIORS
from shrinkzoo.models.registry import MODELS
from shrinkzoo.models.rows import Rows

_REGISTRIES: tuple[Registry[Any], ...] = (MODELS, LIKELIHOODS, PRIORS)
_ROWS = 64
_LAYOUT = Layout(num_inputs=3, num_outputs=1)


def serves(method: Method, target: Target) -> bool:
    try:
        method.require_served(target)
    except InputError:
        return False
    return True


def refused_by(method: Method) -> Iterator[tuple[Registry[Any], list[str]]]:
    """Of each kind, the choices that it refuses even with a known noise and a fixed prior scale."""
    candidates = [[_easiest(choice) for choice in registry.values()] for registry in _REGISTRIES]
    served = next(x for x in product(*candidates) if serves(method, _small_target(*x)))
    for place, registry in enumerate(_REGISTRIES):
        refused = []
        for choice in candidates[place]:
            swapped = [*served[:place], choice, *served[place + 1 :]]
            if not serves(method, _small_target(*swapped)):
                refused.append(choice.name)
        yield registry, refused


def _easiest(choice: type[Choice]) -> Choice:
    fixed = {field.name: 1.0 for field in fields(choice) if field.name in ("noise", "scale")}
    return choice(**fixed)


def _small_target(model: Any, likelihood: Any, prior: Any) -> Target:
    matrix = np.ones((_ROWS, _LAYOUT.num_inputs))
    inputs = Bags.of(matrix, np.ones(_ROWS, int)) if model.bagged else DenseDesign(matrix)
    rows = Rows(inputs, dict.fromkeys(likelihood.columns, np.ones(_ROWS)), np.ones(_ROWS))
    return Target(
        model=model,
        layout=_LAYOUT,
        prior=prior.resolve(_LAYOUT.num_inputs),
        likelihood=likelihood.standardized(Encoding()),
        rows=rows,
        sample_size=float(_ROWS),
        wide_scales=model.wide_sds(_LAYOUT, rows, 1.0),
    )
