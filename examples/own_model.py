"""A shrinkzoo prior in a NumPyro model, fitted by NUTS and by VADAM-ARD."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, Predictive

from shrinkzoo.inference import Vadam
from shrinkzoo.models import ARD, Prior, RegularizedHorseshoe

rng = np.random.default_rng(0)
X, site = rng.normal(size=(200, 10)), np.arange(200) % 4
y = 2 * X[:, 0] - X[:, 1] + site + 0.5 * rng.normal(size=200)


def model(prior: Prior, X: np.ndarray, site: np.ndarray, y: np.ndarray | None = None) -> None:
    noise = numpyro.sample("noise", dist.HalfNormal(2.0))
    with numpyro.plate("sites", 4):
        level = numpyro.sample("level", dist.Normal(0.0, 5.0))
    beta = prior.sample("beta", X.shape[1], noise=noise, num_rows=len(X))
    numpyro.sample("y", dist.Normal(X @ beta + level[site], noise), obs=y)


mcmc = MCMC(NUTS(model), num_warmup=300, num_samples=300, progress_bar=False)
mcmc.run(jax.random.key(0), RegularizedHorseshoe(), X, site, y)
sampled = mcmc.get_samples()

svi = Vadam(steps=3000).svi(model)
result = svi.run(jax.random.key(0), 3000, ARD(), X, site, y, progress_bar=False)
fitted = Predictive(svi.guide, params=result.params, num_samples=1000)(
    jax.random.key(1), ARD(), X, site
)

print("NUTS, horseshoe:", sampled["beta"].mean(0).round(2))
print("VADAM-ARD:      ", fitted["beta"].mean(0).round(2))
