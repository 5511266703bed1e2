"""A prior of your own: the normal-gamma, in which α² ~ Gamma(shape, shape)."""

from dataclasses import dataclass

import jax
import numpyro
import numpyro.distributions as dist

import shrinkzoo as sz
from shrinkzoo.models import GlobalLocalPrior


@sz.register_prior("normal-gamma")
@dataclass(frozen=True)
class NormalGamma(GlobalLocalPrior):
    shape: float = 0.5

    def local_scale(self, shared: dict) -> jax.Array:
        return numpyro.sample("local_variance", dist.Gamma(self.shape, self.shape)) ** 0.5


if __name__ == "__main__":
    frame = sz.read_table("diabetes")
    print(sz.fit(frame.drop(columns="y"), frame["y"], prior="normal-gamma(shape=0.3)").summary())
