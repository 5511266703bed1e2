"""The terms whose sum is a linear predictor."""

from shrinkzoo.models.terms.base import Coefficient, Term
from shrinkzoo.models.terms.intercept import Intercept
from shrinkzoo.models.terms.slopes import Slopes

__all__ = ["Coefficient", "Intercept", "Slopes", "Term"]
