"""The population-level effects of the predictors, shrunk or fixed."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.models.arrays import Arrays, Shape, Tree
from shrinkzoo.models.design import Design
from shrinkzoo.models.layout import WIDE, Layout, Units
from shrinkzoo.models.packed import settled
from shrinkzoo.models.rows import Rows
from shrinkzoo.models.terms.base import Coefficient, Term


@dataclass(frozen=True)
class Slopes(Term):
    """X · weight. Shrunk and unshrunk coefficients are two blocks, which share that one product."""

    name = "weight"
    dims = ("feature",)

    def shrunk_shapes(self, layout: Layout) -> dict[str, Shape]:
        count = len(layout.shrunk)
        return {"weight": (count, layout.num_outputs)} if count else {}

    def wide_shapes(self, layout: Layout) -> dict[str, Shape]:
        count = len(layout.unshrunk)
        return {"unshrunk": (count, layout.free_outputs)} if count else {}

    def wide_sds(self, layout: Layout, rows: Rows, size: float) -> Arrays:
        if not layout.unshrunk:
            return {}
        in_smooths = layout.in_smooths[list(layout.unshrunk)]  # whose columns are one together
        sizes = np.where(in_smooths, 1.0, rows.root_mean_squares(layout.unshrunk))
        return {"unshrunk": WIDE * size / sizes[:, None]}

    def columns(self, design: Design, layout: Layout) -> Arrays:
        return {
            "weight": design.columns(layout.shrunk),
            "unshrunk": design.columns(layout.unshrunk),
        }

    def assemble(self, blocks: Tree, layout: Layout) -> Array:
        shrunk = blocks.get("weight", jnp.zeros((0, layout.num_outputs)))
        if not layout.unshrunk:
            return shrunk[layout.order] if layout.ranking else shrunk
        return jnp.concatenate([shrunk, blocks["unshrunk"]])[layout.order]

    def apply(self, coefficients: Array, design: Design) -> Array:
        return design @ coefficients

    def coefficients(self, inputs: list[str]) -> list[Coefficient]:
        return [Coefficient(name, input=name) for name in inputs]

    def to_user_units(self, arrays: Arrays, units: Units) -> Arrays:
        weight = settled(arrays["weight"] * units.scale / units.input_scale[:, None])
        return arrays | {"weight": weight}

    def to_model_units(self, arrays: Arrays, units: Units) -> Arrays:
        weight: np.ndarray = arrays["weight"] * units.input_scale[:, None] / units.scale
        return arrays | {"weight": weight}
