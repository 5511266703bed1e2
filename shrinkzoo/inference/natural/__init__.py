"""Natural-gradient optimizers (Khan et al. 2018), with the ARD step of Kulička (2022).

They are one update, and differ in their estimate of the curvature, in momentum, and in whether a
step divides by the curvature or by its root. Each is a guide, a loss and an optimizer that work
only together, inside NumPyro's stock `SVI`.
"""

from shrinkzoo.inference.natural.base import Natural
from shrinkzoo.inference.natural.methods import Ivon, Vadam, Vogn, Von, Vprop
from shrinkzoo.inference.natural.transformation import Transformation

__all__ = ["Ivon", "Natural", "Transformation", "Vadam", "Vogn", "Von", "Vprop"]
