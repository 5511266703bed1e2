"""The text of `shrinkzoo list`, drawn from the registries."""

import inspect
import textwrap
from dataclasses import fields
from typing import Any

from shrinkzoo.choices import Registry
from shrinkzoo.data.io.bundled import BUNDLED
from shrinkzoo.inference import METHODS
from shrinkzoo.models.likelihoods import LIKELIHOODS
from shrinkzoo.models.priors import PRIORS
from shrinkzoo.models.registry import MODELS
from shrinkzoo.runtime.devices import device_names

_COMBINING = """Combining
  Every model, likelihood, prior and method combines with every other, except that
  - mil needs bags, and only mil takes them;
  - gibbs, exact and cavi serve only the linear model; gibbs takes neither poisson nor flat,
    nor spike-and-slab or r2d2 with one scale for a group of columns;
  - exact and cavi need the normal likelihood; cavi does not take spike-and-slab, and exact needs
    a known noise with normal(scale=...) or flat;
  - spike-and-slab needs the mean-field guide under svi, and the diagonal Hessian under von;
  - a full-rank guide and a full Hessian serve up to 1,000 weights, and nuts networks of 5,000;
  - map takes laplace (per weight), normal, ridge, student-t, flat, and ard with shape from 0.1;
  - flat serves a network only under map, ensemble and mc-dropout. For a linear model it needs
    linearly independent columns and classes that overlap, and no categorical;
  - ensemble and mc-dropout serve only networks; sgld and constant-sgd do not take spike-and-slab;
  - no sampler takes normal-jeffreys, and variational-dropout takes no other prior;
  - choosing ridge's precision by a rule needs the linear model and the normal likelihood.
  The likelihood auto chooses from y. The method auto chooses from the model, prior and size.
  Give options as in --prior 'horseshoe(expected_nonzero=10)'."""


def catalogue() -> str:
    sections = [_describe(registry) for registry in (MODELS, LIKELIHOODS, PRIORS, METHODS)]
    found = [f"Bundled tables: {', '.join(BUNDLED)}", f"Devices: {', '.join(device_names())}"]
    return "\n\n".join([*sections, _COMBINING, "\n".join(found)])


def _describe(registry: Registry[Any]) -> str:
    lines = [f"{registry.kind.capitalize()}s"]
    for name, choice in registry.items():
        options = ", ".join(f"{field.name}={field.default}" for field in fields(choice))
        about = (inspect.getdoc(choice) or "").partition("\n")[0]
        for head, text in ((name, about), ("", options)):
            lines += textwrap.wrap(
                text, 100, initial_indent=f"  {head:23}", subsequent_indent=" " * 25
            )
    return "\n".join(lines)
