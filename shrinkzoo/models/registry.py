"""The models by name."""

from shrinkzoo.choices import Registry
from shrinkzoo.errors import InputError
from shrinkzoo.models.base import Model
from shrinkzoo.models.linear import Linear
from shrinkzoo.models.networks.cnn import Cnn
from shrinkzoo.models.networks.flax_module import Module, is_module
from shrinkzoo.models.networks.mil import Mil
from shrinkzoo.models.networks.mlp import Mlp

MODELS: Registry[Model] = Registry("model", Model, Linear, Mlp, Cnn, Mil)


def resolve_model(choice: object) -> Model:
    if is_module(choice):
        return Module.of(choice)
    kind = choice if isinstance(choice, type) else type(choice)
    if any(base.__module__.startswith("flax.") for base in kind.__mro__):
        raise InputError("A Flax model must be an instance of nnx.Module, not a class or Linen's.")
    return MODELS.resolve(choice)
