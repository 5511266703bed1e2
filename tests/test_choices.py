import pytest
from hypothesis import given
from hypothesis import strategies as st

from shrinkzoo import InputError
from shrinkzoo.inference import METHODS, Svi
from shrinkzoo.models import Horseshoe, NormalLikelihood, RegularizedHorseshoe
from shrinkzoo.models.likelihoods import LIKELIHOODS
from shrinkzoo.models.priors import PRIORS
from shrinkzoo.models.registry import MODELS


@pytest.mark.parametrize(
    ("registry", "text", "expected"),
    [
        (PRIORS, " Regularized_Horseshoe ", RegularizedHorseshoe()),
        (PRIORS, "horseshoe(Expected_Nonzero=10)", Horseshoe(expected_nonzero=10.0)),
        (PRIORS, Horseshoe, Horseshoe()),
        (METHODS, "svi(guide=full-rank, steps=1e4)", Svi(guide="full-rank", steps=10_000)),
        (METHODS, "SVI(guide='Low_Rank')", Svi(guide="low-rank")),
        (LIKELIHOODS, "normal(precision_prior=[2, 3])", NormalLikelihood(precision_prior=(2, 3))),
    ],
)
def test_spellings(registry, text, expected):
    assert registry.resolve(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("horsehoe", "Did you mean 'horseshoe'"),
        ("horseshoe(expected=3)", "Did you mean 'expected_nonzero'"),
        ("horseshoe(3)", "by keyword"),
        ("horseshoe(scale=1, scale=2)", "once"),
        ("horseshoe(scale=__import__('os').getpid())", "literal"),
        ("horseshoe(scale=1)(scale=2)", "Cannot read"),
        ("horseshoe(scale=-1)", "scale of horseshoe must be a positive number"),
        ("horseshoe(scale=1e999)", "positive number"),
        ("horseshoe(scale=True)", "positive number"),
        ("horseshoe(scale=1, expected_nonzero=2)", "one of"),
        ("spike-and-slab(inclusion=1)", "between 0 and 1"),
        ("student-t(df=None)", "positive number"),
        ("ard(per=row)", "'weight' and 'unit'"),
        (3, "must be a name"),
    ],
)
def test_bad_choices_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        PRIORS.resolve(text)


@pytest.mark.parametrize("registry", [MODELS, LIKELIHOODS, PRIORS, METHODS])
def test_every_choice_reads_back_from_its_text(registry):
    for choice in registry.values():
        assert registry.resolve(str(choice())) == choice()


@given(st.floats(1e-200, 1e200))
def test_options_survive_as_text(scale):
    assert PRIORS.resolve(str(Horseshoe(scale=scale))).scale == scale


@given(st.text() | st.text("scale=(),.-1e'[]{}* \n").map("horseshoe({})".format))
def test_any_text_gives_a_prior_or_an_input_error(text):
    try:
        prior = PRIORS.resolve(text)
    except InputError:
        return
    assert prior.name in PRIORS


@pytest.mark.parametrize(
    ("registry", "name", "message"),
    [
        (LIKELIHOODS, "zero-inflated-poisson", "not offered"),
        (LIKELIHOODS, "zi-poisson", "not offered"),
        (LIKELIHOODS, "skew-normal", "not offered"),
        (LIKELIHOODS, "gaussian", "spelled 'normal'"),
        (LIKELIHOODS, "poison", "Did you mean 'poisson'"),
        (PRIORS, "group-horseshoe", "not offered"),
        (PRIORS, "lasso", "spelled 'laplace'"),
        (MODELS, "transformer", "not offered"),
    ],
)
def test_a_name_that_we_lack_is_not_taken_for_a_slip(registry, name, message):
    with pytest.raises(InputError, match=message):
        registry.resolve(name)


@pytest.mark.parametrize("registry", [LIKELIHOODS, PRIORS, METHODS])
def test_every_spelling_that_is_offered_works(registry):
    assert set(registry.spellings.values()) <= set(registry)
    assert not set(registry.spellings) & set(registry)
