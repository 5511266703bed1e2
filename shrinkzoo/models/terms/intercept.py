"""The constant term."""

from dataclasses import dataclass

import numpy as np
from jax import Array

from shrinkzoo.models.arrays import Arrays, Shape, Tree
from shrinkzoo.models.design import Design
from shrinkzoo.models.layout import WIDE, Layout, Units
from shrinkzoo.models.rows import Rows
from shrinkzoo.models.terms.base import Coefficient, Term


@dataclass(frozen=True)
class Intercept(Term):
    """The predictor at the means of the inputs; in the user's units, where they are all zero."""

    name = "intercept"

    def wide_shapes(self, layout: Layout) -> dict[str, Shape]:
        return {"intercept": (layout.free_outputs,)}

    def wide_sds(self, layout: Layout, rows: Rows, size: float) -> Arrays:
        return {"intercept": np.array(WIDE * size)}

    def columns(self, design: Design, layout: Layout) -> Arrays:
        return {"intercept": np.ones((len(design), 1))}

    def assemble(self, blocks: Tree, layout: Layout) -> Array:
        return blocks["intercept"]

    def apply(self, coefficients: Array, design: Design) -> Array:
        return coefficients[None]

    def coefficients(self, inputs: list[str]) -> list[Coefficient]:
        return [Coefficient("intercept")]

    def to_user_units(self, arrays: Arrays, units: Units) -> Arrays:
        at_means = units.centre + units.scale * arrays["intercept"]
        return arrays | {"intercept": at_means - units.input_centre @ arrays["weight"]}

    def to_model_units(self, arrays: Arrays, units: Units) -> Arrays:
        at_means = arrays["intercept"] + units.input_centre @ arrays["weight"]
        return arrays | {"intercept": (at_means - units.centre) / units.scale}
