"""public_names.txt pins what users may rely on. `python -m tests.test_public_names` prints it."""

import inspect
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path

import typer

import shrinkzoo as sz
from shrinkzoo.analysis.diagnostics import Diagnostics
from shrinkzoo.choices import Choice
from shrinkzoo.cli import app

# The other methods of a choice are for the engines.
OF_CHOICES = {"sample", "local_scale", "shared", "resolve", "factors", "svi", "optax"}


def signature(function):
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(bare))


def describe(name, thing):
    if not inspect.isclass(thing):
        yield name + signature(thing)
        return
    is_choice = issubclass(thing, Choice)
    made_by_users = is_choice or thing.__name__.startswith("Shrinkage")
    yield name + (signature(thing) if made_by_users else "")
    if thing is Diagnostics or (is_dataclass(thing) and thing.__name__ in sz.__all__):
        yield from (f"{name}.{x.name}" for x in fields(thing) if not x.name.startswith("_"))
    if is_choice and thing.__name__ not in ("Prior", "Vadam"):
        return
    for member, value in inspect.getmembers_static(thing):
        inner = getattr(value, "fget", None) or getattr(value, "func", value)
        ours = str(getattr(inner, "__module__", "")).startswith("shrinkzoo")
        if member.startswith("_") or not ours or (is_choice and member not in OF_CHOICES):
            continue
        is_attribute = isinstance(value, property | cached_property) or not callable(value)
        yield f"{name}.{member}" + ("" if is_attribute else signature(value))


def constants_classes_functions(name):
    return not name.isupper(), name[0].islower(), name


def public_names():
    for module in (sz, sz.models, sz.inference):
        for name in sorted(module.__all__, key=constants_classes_functions):
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))
    yield from describe("Fit.diagnostics", Diagnostics)
    for name, command in typer.main.get_command(app).commands.items():
        flags = ("/".join(x.opts + x.secondary_opts) for x in command.params)
        yield f"$ shrinkzoo {name} {' '.join(flags)}".strip()


def test_the_public_names_and_signatures_are_the_pinned_ones():
    pinned = Path(__file__).with_name("public_names.txt").read_text(encoding="utf-8")
    assert list(public_names()) == pinned.splitlines()


if __name__ == "__main__":
    print(*public_names(), sep="\n")
