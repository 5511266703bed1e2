"""The text of `shrinkzoo list`, drawn from the registries."""

import inspect
import textwrap
from dataclasses import fields
from typing import Any

from shrinkzoo.choices import Registry
from shrinkzoo.data.reading import BUNDLED
from shrinkzoo.inference import METHODS
from shrinkzoo.models.likelihoods import LIKELIHOODS
from shrinkzoo.models.linear import MODELS
from shrinkzoo.models.priors import PRIORS
from shrinkzoo.runtime import device_names

_COMBINING = """Combining
  Every model, likelihood, prior and method combines with every other, except that
  - spike-and-slab under svi needs the mean-field guide;
  - a full-rank guide serves up to 1,000 weights;
  - flat needs linearly independent columns and classes that overlap, and no categorical.
  The likelihood auto chooses from y. The method auto is nuts.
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
