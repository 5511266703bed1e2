"""Every exported name documents its arguments, and has an example that runs.

Examples may use the names that docs/api.md lists.
"""

import doctest
import inspect
import re
from dataclasses import fields

import matplotlib.pyplot as plt
import numpy as np
import pytest

import shrinkzoo as sz
from shrinkzoo.choices import Choice
from shrinkzoo.inference import METHODS
from shrinkzoo.models.priors import PRIORS
from tests.marks import slow

EXPORTED = {
    name: getattr(module, name)
    for module in (sz, sz.models, sz.inference)
    for name in module.__all__
}
MEMBERS = {
    f"{name}.{member}": value
    for name, owner in EXPORTED.items()
    if inspect.isclass(owner)
    for member, value in vars(owner).items()
    if inspect.isfunction(value) and not member.startswith("_")
}
MEMBERS["Vadam.svi"] = sz.inference.Vadam.svi
MEMBERS["Vadam.optax"] = sz.inference.Vadam.optax
DOCUMENTED = EXPORTED | {name: x for name, x in MEMBERS.items() if ">>>" in (x.__doc__ or "")}
FOR_USERS = EXPORTED | {
    name: method
    for name, method in MEMBERS.items()
    if name.partition(".")[0] in sz.__all__ or name in DOCUMENTED
}
# Each compiles a whole method or likelihood, which a quick test already holds to a known answer.
LONG = {
    *("Nuts", "Svi", "Vadam", "Vadam.svi", "Vprop", "Vogn", "Von", "Ivon"),
    *("ARD", "NormalJeffreys", "R2D2", "ShrinkageClassifier"),
    *("Fit.instance_effects", "Fit.survival", "Fit.concordance", "Fit.group_effects"),
    *("Ensemble", "Sgld", "ConstantSgd", "McDropout", "VariationalDropout"),
    *("compare", "ConvergenceWarning", "Cavi", "Cnn", "Mil", "Mlp", "path", "DirichletLaplace"),
    *(name for name in EXPORTED if name.endswith("Likelihood") and name != "NormalLikelihood"),
}


def arguments(thing):
    if inspect.isclass(thing) and issubclass(thing, Choice):
        return [field.name for field in fields(thing)]
    if inspect.isclass(thing) and not thing.__name__.startswith("Shrinkage"):
        return []  # users do not make these
    return [name for name in inspect.signature(thing).parameters if name != "self"]


@pytest.mark.parametrize("name", FOR_USERS)
def test_a_public_name_documents_each_argument(name):
    documented = re.findall(r"^\s+\**(\w+): ", FOR_USERS[name].__doc__, re.MULTILINE)
    assert set(arguments(FOR_USERS[name])) <= set(documented)


def test_no_public_argument_is_typed_as_any():
    for name, thing in FOR_USERS.items():
        if arguments(thing):
            parameters = inspect.signature(thing).parameters.values()
            assert "Any" not in [inspect.formatannotation(x.annotation) for x in parameters], name


def test_priors_and_methods_name_their_sources():
    for choice in [*PRIORS.values(), *METHODS.values()]:
        if choice.__module__.startswith("shrinkzoo"):
            assert "References:" in choice.__doc__, choice.name


@pytest.fixture(scope="module")
def names(regression, gibbs_fit):
    X, y = regression
    priors = {"tight": {"prior": "normal(scale=0.1)"}, "wide": {"prior": "normal(scale=1)"}}
    fits = sz.fit_each(X, y, priors, likelihood="normal(noise=1)")
    return EXPORTED | {"sz": sz, "np": np, "X": X, "y": y, "fit": gibbs_fit, "fits": fits}


@pytest.mark.parametrize("name", [slow(x) if x in LONG else x for x in DOCUMENTED])
def test_an_example_runs(name, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(PRIORS, "_members", dict(PRIORS))
    examples = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, names, name, None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    plt.close("all")
    assert outcome.attempted
    assert not outcome.failed
