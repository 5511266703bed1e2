"""The text of `shrinkzoo list`. It names no choice: all comes from what the choices declare."""

import inspect
import textwrap
from dataclasses import fields
from typing import Any

from shrinkzoo.choices import Registry
from shrinkzoo.data.io.bundled import BUNDLED
from shrinkzoo.inference import METHODS
from shrinkzoo.inference.compatibility import refused_by
from shrinkzoo.models.likelihoods import LIKELIHOODS
from shrinkzoo.models.priors import PRIORS
from shrinkzoo.models.registry import MODELS
from shrinkzoo.runtime.devices import device_names

_COMBINING = """Combining
  Every model, likelihood, prior and method combines with every other, but for the limits above.
  The likelihood auto chooses from the outcome, and the method auto from the model, prior and size.
  Give options as in --prior 'horseshoe(expected_nonzero=10)'."""


def catalogue() -> str:
    sections = [_describe(registry) for registry in (MODELS, LIKELIHOODS, PRIORS, METHODS)]
    found = [f"Bundled tables: {', '.join(BUNDLED)}", f"Devices: {', '.join(device_names())}"]
    return "\n\n".join([*sections, _COMBINING, "\n".join(found)])


def _describe(registry: Registry[Any]) -> str:
    lines = [f"{registry.kind.capitalize()}s"]
    for name, choice in registry.items():
        about = (inspect.getdoc(choice) or "").partition("\n")[0]
        options = ", ".join(f"{field.name}={field.default}" for field in fields(choice))
        limits = [*(_served(choice) if registry is METHODS else ()), choice.limits]
        lines += _wrapped(name, about) + _wrapped("", options)
        lines += _wrapped("", " ".join(filter(None, limits)))
    return "\n".join(lines)


def _served(method: Any) -> list[str]:
    """A sentence for each kind of choice of which it refuses some, by the shorter list."""
    sentences = []
    for registry, refused in refused_by(method()):
        served = [name for name in registry if name not in refused]
        if len(served) <= len(refused):
            sentences.append(f"{registry.kind.capitalize()}s: only {', '.join(served)}.")
        elif refused:
            sentences.append(f"{registry.kind.capitalize()}s: all but {', '.join(refused)}.")
    return sentences


def _wrapped(head: str, text: str) -> list[str]:
    return textwrap.wrap(
        text, 100, initial_indent=f"  {head:23}", subsequent_indent=" " * 25, break_on_hyphens=False
    )
