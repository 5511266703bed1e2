"""The usual approximations for deep models."""

from shrinkzoo.inference.deep.constant_sgd import ConstantSgd
from shrinkzoo.inference.deep.ensemble import Ensemble
from shrinkzoo.inference.deep.mc_dropout import McDropout
from shrinkzoo.inference.deep.sgld import Sgld
from shrinkzoo.inference.deep.variational_dropout import VariationalDropout

__all__ = ["ConstantSgd", "Ensemble", "McDropout", "Sgld", "VariationalDropout"]
