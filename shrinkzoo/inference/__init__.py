"""From a model and arrays to a posterior: the methods behind the names."""

from shrinkzoo.choices import Registry
from shrinkzoo.inference.base import Method
from shrinkzoo.inference.map import Map
from shrinkzoo.inference.natural import Ivon, Vadam, Vogn, Von, Vprop
from shrinkzoo.inference.nuts import Nuts
from shrinkzoo.inference.svi import Svi

__all__ = ["Ivon", "Map", "Nuts", "Svi", "Vadam", "Vogn", "Von", "Vprop"]

METHODS: Registry[Method] = Registry(
    "method", Method, Nuts, Svi, Vadam, Vprop, Vogn, Von, Ivon, Map
)
