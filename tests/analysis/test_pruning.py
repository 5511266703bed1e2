from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy

import shrinkzoo as sz
from shrinkzoo.analysis.pruning import structure
from shrinkzoo.analysis.pruning.compensation import compensated
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.design import DenseDesign
from shrinkzoo.models.layout import Layout
from shrinkzoo.models.registry import MODELS
from shrinkzoo.runtime.devices import computing_on
from tests.problems import bag_problem, curved_problem, pose, random_weights

X, y = curved_problem("normal", seed=1)


@pytest.mark.parametrize(
    ("model", "sizes"),
    [
        ("mlp(hidden=[4, 4], activation=sigmoid)", None),
        ("mil(instance=[4], bag=[4])", [2, 1, 3]),
        ("mil(instance=[4], bag=[4])", [2, 0, 4]),
        ("mil(instance=[4], bag=[4], pooling=attention)", [2, 1, 3]),
    ],
)
@settings(max_examples=30)
@given(seed=st.integers(0, 10**6), share=st.floats(0, 1))
def test_tidying_keeps_the_function_and_leaves_nothing_idle(model, sizes, seed, share):
    model, rng = MODELS.resolve(model), np.random.default_rng(seed)
    weights = random_weights(model, Layout(3, 2), seed)
    sparse = {name: (x * (rng.random(x.shape) < share))[None] for name, x in weights.items()}
    inputs, empty = rng.normal(size=(6, 3)), 0 in (sizes or ())
    inputs = Bags.of(inputs, np.array(sizes)) if sizes else DenseDesign(inputs)
    tidy = structure.tidy(model, sparse, empty)
    with computing_on():
        before, after = (
            model.apply({k: x[0] for k, x in w.items()}, inputs) for w in (sparse, tidy)
        )
    np.testing.assert_allclose(after, before, atol=1e-12)
    for source, layer in zip(model.layers, model.layers[1:], strict=False):
        fed, read = tidy[source.weight].any((0, 1)), structure.units_in_use(layer, tidy)
        assert (fed <= read).all() if empty else (fed == read).all()


def test_a_bare_prune_keeps_the_predictions_with_few_weights(mlp_fit):
    pruned = mlp_fit.prune()
    assert mlp_fit.num_parameters == 133
    assert pruned.num_parameters < 40
    assert pruned.log_density(X, y).mean() > mlp_fit.log_density(X, y).mean() - 0.03
    relevance = pruned.summary()["relevance"]
    assert relevance.min() == 0
    assert relevance.iloc[1:].max() < 1e-3 * relevance["x0"]
    arrays = pruned.to_arviz(pointwise=False).posterior.dataset.drop_vars("noise")
    assert (
        sum((x != 0).any(("chain", "draw")).sum() for x in arrays.values()) == pruned.num_parameters
    )


@pytest.mark.parametrize("keep", [0, 5, 20, 1000])
def test_keep_is_a_ceiling(mlp_fit, keep):
    assert min(keep, 133) - 6 <= mlp_fit.prune(keep=keep).num_parameters <= keep


@pytest.mark.slow
def test_levels_follow_the_equations_of_the_thesis(regression):
    fit = sz.fit(*regression, prior="normal(scale=1)", method="von", unshrunk="hour")
    table, (columns, outcome) = fit.summary().iloc[:3], regression
    ratios, sizes = (
        abs(table["mean"]) / table["sd"],
        abs(table["mean"]) * columns.std() / outcome.std(),
    )
    for option, scores in (("sigmas", ratios), ("tolerance", sizes.dropna())):
        for level in (0, scores.min() * 1.1, scores.max() * 0.9, scores.max() * 1.1):
            pruned = fit.prune(**{option: level})
            kept = pruned.summary()["mean"] != 0
            assert set(kept.index[kept]) == {
                *scores.index[scores >= level],
                "hour",
                "intercept",
                "noise",
            }
            assert pruned.num_parameters == kept.sum() - 1
            assert pruned.predict(columns)["mean"].mean() == pytest.approx(outcome.mean(), abs=0.02)


def test_pruning_away_the_signal_is_said(mlp_fit, caplog):
    pruned = mlp_fit.prune(sigmas=1e9)
    assert "signal has been pruned away" in caplog.text
    assert "signal has been pruned away" in pruned.diagnostics.problems[0]
    assert not any("signal" in problem for problem in mlp_fit.prune().diagnostics.problems)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigmas": 1, "keep": 3}, "one of"),
        ({"sigmas": -1}, "zero or a positive"),
        ({"tolerance": np.nan}, "zero or a positive"),
        ({"keep": 2.5}, "whole number"),
    ],
)
def test_bad_levels_are_refused(mlp_fit, options, message):
    with pytest.raises(sz.InputError, match=message):
        mlp_fit.prune(**options)


def test_the_frontier_scores_each_size_and_marks_the_best(mlp_fit):
    cuts = [mlp_fit.prune(keep=keep) for keep in (1, 15)]
    found = sz.frontier({"swept": mlp_fit, "listed": cuts}, X, y)
    table, seen = found.table, curved_problem("normal")[1]
    listed = table[table["fit"] == "listed"]
    assert list(listed["parameters"]) == [cut.num_parameters for cut in cuts]
    np.testing.assert_allclose(listed["loss"], [-cut.log_density(X, y).mean() for cut in cuts])
    assert (table["fit"] == "swept").sum() > 5
    for point in table.itertuples():
        rivals = table.query("parameters <= @point.parameters and loss <= @point.loss")
        beaten = (rivals["parameters"] < point.parameters) | (rivals["loss"] < point.loss)
        assert point.non_dominated == (not beaten.any())
    variance = seen.var(ddof=0)
    flat = np.mean((y - seen.mean()) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
    assert found.no_information == pytest.approx(flat)
    assert any(
        line.get_ydata()[0] == found.no_information
        for line in found.plot().axes[0].lines
        if len(line.get_ydata())
    )
    plt.close()


def test_relevance_is_the_mean_squared_gradient_per_sd(mlp_fit):
    rows = curved_problem("normal")[0]
    step = pd.Series([1e-5 * rows["x0"].std(ddof=0), 0, 0], index=rows.columns)
    up, down = (mlp_fit.predict(rows + side * step)["mean"] for side in (1, -1))
    relevance = mlp_fit.summary()["relevance"]
    assert relevance["x0"] == pytest.approx(np.mean(((up - down) / 2e-5) ** 2), rel=0.02)
    assert relevance.iloc[1:].max() < 1e-3 * relevance["x0"]


def test_uncertainty_splits_the_total(mlp_fit, mil_fit):
    parts = mlp_fit.uncertainty(X)
    np.testing.assert_allclose(parts.sum(axis=1), mlp_fit.predict(X)["sd"] ** 2)
    assert parts["aleatoric"].mean() == pytest.approx(4, rel=0.3)
    assert mlp_fit.uncertainty(X + 50)["epistemic"].min() > 10 * parts["epistemic"].median()
    table, _, bags = bag_problem(20, seed=1)
    parts = mil_fit.uncertainty(table, bags)
    np.testing.assert_allclose(parts.sum(axis=1), entropy(mil_fit.predict(table, bags), axis=1))
    assert (parts > 0).all(axis=None)


def test_costly_pruning_is_said(mlp_fit, caplog):
    mlp_fit.prune()
    assert "raised the training loss" not in caplog.text
    assert not mlp_fit.prune(keep=5).diagnostics.trusted
    assert "raised the training loss" in caplog.text


@pytest.mark.slow
def test_rows_of_no_weight_have_no_effect_on_a_network():
    weights, fits = np.arange(len(y)) > 2, []
    for junk in (0, -9999):
        rows, outcome = X.assign(x1=X["x1"].where(weights, junk)), y.where(weights, junk)
        choices = {"model": "mlp(hidden=[20])", "prior": "laplace(scale=0.1)", "method": "map"}
        fits.append(sz.fit(rows, outcome, weights=weights, **choices))
    pd.testing.assert_frame_equal(fits[0].summary(), fits[1].summary())
    assert fits[0].num_parameters == fits[0].prune(tolerance=0).num_parameters < 50


@pytest.mark.slow
def test_sizes_are_standardized_even_if_the_fit_is_not(regression):
    fit = sz.fit(
        regression[0] * [1e4, 1, 1, 1], regression[1], prior="flat", method="map", standardize=False
    )
    kept = fit.prune(tolerance=0.2).summary()["mean"] != 0
    assert list(kept.index[kept]) == ["dose", "age", "intercept", "noise"]
    assert list(sz.compare({"map": fit}).details["matters"][:4]) == [True, True, False, False]
    assert fit.predict(regression[0], kind="mean")["sd"].isna().all()


@pytest.mark.parametrize(("per", "stands_in"), [("unit", True), ("weight", False)])
def test_per_unit_a_kept_input_stands_in_for_its_dropped_copy(per, stands_in):
    X = np.random.default_rng(0).normal(size=(50, 2))[:, [0, 0, 1]] * [1, -1, 1]
    problem = pose(X, X[:, 0], model="mlp(hidden=[2])", prior=f"ard(per={per})")
    result = SimpleNamespace(setup=problem.setup, rows=problem.rows, has_many_networks=False)
    whole = np.array([[[1.0, 2.0], [0.5, 3.0], [4.0, 5.0]]])
    pruned = whole * [[1, 1], [0, 1], [1, 1]]
    found = compensated(result, {"hidden1_weight": whole}, {"hidden1_weight": pruned})
    expected = pruned - stands_in * np.array([[0.5, 0], [0, 0], [0, 0]])
    np.testing.assert_allclose(found["hidden1_weight"], expected, atol=0.01)  # there is a ridge
    assert found["hidden1_weight"][0, 1, 0] == 0
