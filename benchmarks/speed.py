"""nuts beside the same horseshoe written by hand in NumPyro."""

import time

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import shrinkzoo as sz
from shrinkzoo.inference.engine.mixing import measure_mixing


def by_hand(X: jax.Array, y: jax.Array) -> None:
    """The usual non-centred horseshoe, with the defaults that shrinkzoo resolves for 10 columns."""
    noise = numpyro.sample("noise", dist.HalfNormal(1.0))
    scale = numpyro.sample("scale", dist.HalfCauchy(noise / len(y) ** 0.5))
    with numpyro.plate("feature", X.shape[1]):
        local = numpyro.sample("local", dist.HalfCauchy(1.0))
        weight = numpyro.deterministic("weight", numpyro.sample("z", dist.Normal()) * local * scale)
    intercept = numpyro.sample("intercept", dist.Normal(0.0, 10.0))
    numpyro.sample("y", dist.Normal(X @ weight + intercept, noise), obs=y)


def main() -> None:
    numpyro.set_host_device_count(4)
    numpyro.enable_x64()
    frame = sz.read_table("diabetes")
    table = ((frame - frame.mean()) / frame.std(ddof=0)).to_numpy()
    fit = sz.fit(
        frame.drop(columns="y"), frame["y"], prior="horseshoe", method="nuts", progress=False
    )
    ours = fit.summary()["ess"].iloc[:10].min() / fit.diagnostics.seconds
    print(f"shrinkzoo: {fit.diagnostics.divergences} divergences")
    for accept in (0.8, 0.99):
        started = time.perf_counter()
        kernel = NUTS(by_hand, target_accept_prob=accept)
        mcmc = MCMC(kernel, num_warmup=1000, num_samples=1000, num_chains=4, progress_bar=False)
        mcmc.run(jax.random.key(0), table[:, :-1], table[:, -1])
        weights = np.asarray(mcmc.get_samples(group_by_chain=True)["weight"])
        seconds = time.perf_counter() - started
        theirs = measure_mixing(weights).ess.min() / seconds
        print(
            f"by hand at target acceptance {accept}: {mcmc.get_extra_fields()['diverging'].sum()} "
            f"divergences; shrinkzoo has {ours / theirs:.2f} times its worst ESS per second"
        )


if __name__ == "__main__":
    main()
