"""From the sweep's records to the model's draws."""

from functools import partial
from typing import Any

import numpy as np

from shrinkzoo.inference.gaussian.linalg import block_widths
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.hierarchy import COMMON, Tables
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import PARAMETER, Record
from shrinkzoo.models.joint import Draw, Target


class Translator:
    def __init__(self, target: Target, tables: Tables) -> None:
        self._tables = tables
        self._parameters = target.likelihood.parameter_names * int(
            tables.prior["learned"][PARAMETER]
        )
        # The terms assemble the coefficients' numbers once, which says where each one belongs.
        widths = list(block_widths(target).values())
        numbers = np.arange(target.layout.num_outputs * sum(widths)).reshape(-1, sum(widths)).T
        blocks = zip(target.shapes.items(), np.split(numbers, np.cumsum(widths)[:-1]), strict=True)
        parts: Any = {name: part.reshape(*shape[:-1], -1) for (name, shape), part in blocks}
        self._places: dict[str, Any] = {
            term.name: np.asarray(term.assemble(parts, target.layout)).astype(int)
            for term in target.model.terms
        }

    def draws(self, record: Record) -> Draw:
        """The record leads with axes (chain, step)."""
        count = record.local_scales.shape[-1]
        coefficients: Any = record.coefficients
        if coefficients.shape[2] > 1:  # wide blocks sum to zero over the classes
            coefficients = coefficients.copy()
            coefficients[..., count:] -= coefficients[..., count:].mean(2, keepdims=True)
        flat = coefficients.reshape(*record.spoiled.shape, -1)
        entry: Any = partial(self._tables.entry, globals=record.globals)
        local_scales = record.local_scales.swapaxes(2, 3) * entry(COMMON)[..., None, None]
        parameter: Any = np.exp(record.globals[..., PARAMETER])
        return Draw(
            weights={name: flat.take(places, axis=2) for name, places in self._places.items()},
            local_scales={"weight": local_scales} if count else {},
            shared={name: entry(name) for name in self._tables.reported},
            parameters=dict.fromkeys(self._parameters, parameter),
        )
