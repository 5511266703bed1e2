"""A Flax NNX module as a model."""

import hashlib
import re
import sys
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from shrinkzoo.errors import InputError
from shrinkzoo.models.arrays import Shape, Tree
from shrinkzoo.models.base import Layer, Model
from shrinkzoo.models.design import DenseDesign, Inputs
from shrinkzoo.models.layout import Layout
from shrinkzoo.models.matrix import Matrix
from shrinkzoo.runtime.devices import computing_on, is_random_key


def is_module(model: object) -> bool:
    return "flax.nnx" in sys.modules and isinstance(model, sys.modules["flax.nnx"].Module)


@dataclass(frozen=True, kw_only=True)
class Module(Model):
    """It maps (rows, columns) to (rows, outputs). Parameters with several axes are shrunk.

    Those are kept as matrices, with the last axis for the outputs.
    """

    name = "flax"
    default_prior = "ard"
    kind: str
    outputs: int = 0
    program: str = ""  # a digest of what it computes, the same in every process
    first_values: str = field(repr=False)  # a digest too, as they are compiled in
    graph: Any = field(compare=False, repr=False)
    parameters: Any = field(compare=False, repr=False)
    constants: Any = field(compare=False, repr=False)

    @classmethod
    def of(cls, module: Any) -> Self:
        from flax import nnx

        module = nnx.clone(module)
        module.eval()
        graph, parameters, constants = nnx.split(module, nnx.Param, ...)
        return cls(
            kind=type(module).__name__,
            first_values=_digest("", parameters),
            graph=graph,
            parameters=jax.device_get(parameters),
            constants=constants,
        )

    def options(self) -> dict[str, Any]:
        return {"kind": self.kind}

    @property
    def code(self) -> str:
        return self.program

    def bound(self, layout: Layout) -> Self:
        if layout.unshrunk or layout.groups:
            raise InputError("A Flax module takes neither unshrunk columns nor groups of columns.")
        if not self.shrunk_shapes(layout):
            raise InputError(f"{self.kind} has no parameter with two or more axes to shrink.")
        rows = DenseDesign(jax.ShapeDtypeStruct((7, layout.num_inputs), np.float32))
        wanted = f"{self.kind} must map (rows, {layout.num_inputs}) to (rows, {layout.num_outputs})"
        try:
            with computing_on(double=False):
                traced = jax.make_jaxpr(self.apply)(self.start(), rows)
        except Exception as error:  # the user's code may fail in any way
            raise InputError(f"{wanted}, but fails: {error}") from error
        shape = traced.out_avals[0].shape
        if shape != (7, layout.num_outputs):
            raise InputError(
                f"{wanted}, but gives {shape} for 7 rows. Only the categorical likelihood takes "
                "several outputs, one for each label."
            )
        text = re.sub(r"0x[0-9a-f]+", "", str(traced))
        return replace(self, outputs=shape[1], program=_digest(text, traced.consts))

    @property
    def layers(self) -> list[Layer]:
        return []

    @property
    def arrays(self) -> list[str]:
        return list(self.start())

    def start(self) -> dict[str, Any]:
        arrays = {}
        for path, leaf in jax.tree.leaves_with_path(self.parameters):
            name = jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value")
            arrays[f"flax.{name}"] = Matrix(leaf.shape).of(leaf) if leaf.ndim > 1 else leaf.ravel()
        return arrays

    def num_outputs(self, weights: Tree) -> int:
        return self.outputs

    def shrunk_shapes(self, layout: Layout) -> dict[str, Shape]:
        return {name: array.shape for name, array in self.start().items() if array.ndim == 2}

    def wide_shapes(self, layout: Layout) -> dict[str, Shape]:
        return {name: array.shape for name, array in self.start().items() if array.ndim == 1}

    def assemble(self, weights: Tree, layout: Layout) -> Tree:
        return weights

    def apply(self, weights: Tree, inputs: Inputs) -> Array:
        from flax import nnx

        leaves, structure = jax.tree.flatten(self.parameters)
        values = [
            weights[x].reshape(leaf.shape) for x, leaf in zip(self.arrays, leaves, strict=True)
        ]
        parameters = jax.tree.unflatten(structure, values)
        predictor = nnx.merge(self.graph, parameters, self.constants, copy=True)(inputs.to_dense())
        return predictor[:, None] if predictor.ndim == 1 else predictor


def _digest(text: str, arrays: Any) -> str:
    digest = hashlib.sha256(text.encode())
    for leaf in jax.tree.leaves(arrays):
        if not is_random_key(leaf):
            digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()
