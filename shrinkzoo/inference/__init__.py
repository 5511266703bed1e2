"""From a model and arrays to a posterior: the methods behind the names."""

from shrinkzoo.choices import Registry
from shrinkzoo.inference.base import Method
from shrinkzoo.inference.nuts import Nuts
from shrinkzoo.inference.svi import Svi
from shrinkzoo.inference.vadam import Vadam

__all__ = ["Nuts", "Svi", "Vadam"]

METHODS: Registry[Method] = Registry("method", Method, Nuts, Svi, Vadam)
