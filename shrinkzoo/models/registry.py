"""The models by name."""

from shrinkzoo.choices import Registry
from shrinkzoo.models.base import Model
from shrinkzoo.models.linear import Linear
from shrinkzoo.models.mil import Mil
from shrinkzoo.models.module import Module, is_module
from shrinkzoo.models.network import Mlp

MODELS: Registry[Model] = Registry("model", Model, Linear, Mlp, Mil)


def resolve_model(choice: object) -> Model:
    return Module.of(choice) if is_module(choice) else MODELS.resolve(choice)
