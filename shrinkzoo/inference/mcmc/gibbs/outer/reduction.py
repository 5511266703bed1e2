"""A target as the kernel sees it, in which each smooth is a single coefficient: its size."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from shrinkzoo.models.design import DenseDesign
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.models.layout import Layout

_LONG = 20  # rows to a coefficient
_LARGE = 200_000  # cells of the design


def needs_outer_step(target: Target) -> bool:
    return target.layout.is_hierarchical or target.likelihood.family_law() is not None


def is_long(target: Target) -> bool:
    """Whether the kernel is better handed a Gram matrix than the rows."""
    count = target.population.num_weights
    is_large = len(target.rows) >= max(_LONG * count, _LARGE / count)
    return target.likelihood.gaussian and is_large


def plain_target(target: Target) -> Target:
    """With no group-level terms. A smooth's column is the sum of its basis."""
    plain = replace(kernel_target(target), likelihood=target.likelihood)
    if not target.layout.smooths:
        return plain
    inputs = jax.device_get(target.rows.inputs.to_dense())
    summed = np.add.reduceat(inputs, np.unique(first_inputs(target.layout)), axis=1)
    return replace(plain, rows=replace(plain.rows, inputs=DenseDesign(summed)))


def kernel_target(target: Target) -> Target:
    """Only its hierarchy, with none of the sites that the outer step has. Computes nothing."""
    layout = target.layout
    kept = np.unique(first_inputs(layout))
    is_wide = np.isin(kept, layout.unshrunk)
    reduced = Layout(len(kept), layout.num_outputs, tuple(np.flatnonzero(is_wide).tolist()))
    wide_scales = dict(target.wide_scales)
    if layout.unshrunk:
        wide_scales["unshrunk"] = wide_scales["unshrunk"][np.isin(layout.unshrunk, kept)]
    likelihood: Any = target.likelihood.family_law() or target.likelihood
    return replace(
        target.population, layout=reduced, likelihood=likelihood, wide_scales=wide_scales
    )


def first_inputs(layout: Layout) -> np.ndarray:
    """For each input, the first of its smooth; or else itself."""
    firsts = np.arange(layout.num_inputs)
    for basis in layout.smooths:
        firsts[list(basis)] = basis[0]
    return firsts


class Reduction:
    """Between the kernel's columns and those of the design. In both, the shrunk ones come first."""

    def __init__(self, target: Target) -> None:
        layout = target.layout
        self._layout = layout
        self._by_input = np.unique(first_inputs(layout), return_inverse=True)[1]
        inputs = [*layout.shrunk, *layout.unshrunk]
        owners = np.append(self._by_input[inputs], np.full(int(target.model.centred), -1)).astype(
            int
        )
        self._owners = np.cumsum(np.diff(owners, prepend=-2) != 0) - 1  # in the kernel
        self._firsts = np.unique(self._owners, return_index=True)[1]
        self.num_shrunk = len(np.unique(self._owners[: len(layout.shrunk)]))
        self._bases = [layout.order[list(basis)] for basis in layout.smooths]
        self.smooths = np.array([self._owners[basis[0]] for basis in self._bases], int)

    def coefficients(self, values: np.ndarray, shapes: np.ndarray | None) -> np.ndarray:
        """Those of the design. Without `shapes`, the smooths' are zero."""
        coefficients = values[self._owners]
        for number, basis in enumerate(self._bases):
            coefficients[basis] *= 0 if shapes is None else shapes[number, : len(basis)]
        return coefficients

    def write_plain(self, columns: np.ndarray, out: np.ndarray) -> None:
        """Into the kernel's columns, from the design's."""
        out[:] = columns[self._firsts] if self._bases else columns

    def write_smooths(self, columns: np.ndarray, shapes: np.ndarray, out: np.ndarray) -> None:
        for place, basis, shape in zip(self.smooths, self._bases, shapes, strict=True):
            out[place] = shape[: len(basis)] @ columns[basis[0] : basis[-1] + 1]

    def expanded(self, draws: Draw, shapes: np.ndarray) -> Draw:
        """From those of the plain target, and the smooths' shapes; on axes (chain, step)."""
        if not self._bases:
            return draws
        weight: Any = draws.weights["weight"][:, :, self._by_input]
        for number, basis in enumerate(self._layout.smooths):
            weight[:, :, basis, 0] *= shapes[:, :, number, : len(basis)]
        owners = self._owners[: len(self._layout.shrunk)]
        local = {name: scales[:, :, owners] for name, scales in draws.local_scales.items()}
        return draws._replace(weights=draws.weights | {"weight": weight}, local_scales=local)
