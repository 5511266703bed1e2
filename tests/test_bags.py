import numpy as np
import pandas as pd
import pytest

import shrinkzoo as sz
from tests.problems import bag_problem, pose

X, y, BAGS = bag_problem(40, seed=1, empty=2)


def test_bags_are_predicted_in_order_of_first_appearance(mil_fit):
    table = mil_fit.predict(X[::-1], BAGS[::-1])
    assert list(table.index) == list(BAGS[::-1].unique())
    assert list(table.idxmax(axis=1)) == list(y[::-1].groupby(BAGS, sort=False).first())
    np.testing.assert_allclose(table[::-1], mil_fit.predict(X, BAGS), atol=1e-12)
    assert mil_fit.predict_draws(X, BAGS, 7).shape == (7, 42)
    assert mil_fit.log_density(X, y, BAGS).shape == (42,)


def test_the_empty_bag_is_learned_and_survives_pruning(mil_fit):
    for fit in (mil_fit, mil_fit.prune()):
        assert fit.predict([[None] * 3], ["nothing"]).loc["nothing", "yes"] > 0.9


@pytest.mark.slow
def test_the_order_of_rows_has_no_effect_on_the_fit(mil_fit):
    table, labels, bags = bag_problem(empty=6)
    frame = table.assign(molecule=bags).sample(frac=1, random_state=0)
    options = {"method": "vadam(steps=1500)", "likelihood_weight": 4}
    fit = sz.fit(frame, labels[frame.index], bags=list(frame["molecule"]), **options)
    pd.testing.assert_frame_equal(fit.predict(X, BAGS), mil_fit.predict(X, BAGS), check_exact=True)
    assert "Set aside 'molecule', which holds the bag ids." in fit.notices


def test_the_instance_that_drove_a_bag_is_found(mil_fit):
    effects = mil_fit.instance_effects(X[::-1], BAGS[::-1])
    assert effects.index.equals(X.index[::-1])
    planted = X.index[~BAGS.duplicated() & (y == "yes") & X["x0"].notna()]
    assert set(effects.index[effects["effect"] > 0.5]) == set(planted)
    row = planted[0]
    before, after = (mil_fit.predict(X.drop(gone), BAGS.drop(gone)) for gone in ([], [row]))
    assert effects.loc[row, "effect"] == pytest.approx((before - after).loc[BAGS[row], "yes"])
    alone = mil_fit.predict(X.loc[[row]], ["it"])
    assert effects.loc[row, "alone"] == pytest.approx(alone.loc["it", "yes"])


@pytest.mark.slow
def test_minibatches_of_bags_learn_with_attention():
    table, labels, bags = bag_problem()
    choices = {"model": "mil(pooling=attention)", "method": "ivon(steps=1500, batch_size=16)"}
    fit = sz.fit(table, 10 * (labels == "yes") + np.sin(bags.factorize()[0]), bags=bags, **choices)
    found = fit.predict(X[:-2], BAGS[:-2])["mean"]
    assert np.mean(abs(found - 10 * (np.arange(40) % 2))) < 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"y": y.mask(y.index == 0, "yes")},
            "Bag 'b0' has more than one value of y: 'yes' and 'no'",
        ),
        ({"weights": np.arange(len(y))}, "more than one value of weights"),
        ({"bags": None, "model": "mil"}, "needs bags"),
        ({"model": "mlp"}, "bags are for the mil model"),
        ({"bags": "molecule"}, "a bag id for each row"),
        ({"bags": BAGS[1:]}, "lengths differ"),
        ({"bags": BAGS.mask(BAGS == "b3")}, "bags has missing values"),
        (
            {"X": X.mask((X.index == 1)[:, None] & [True] * 3), "missing": "error"},
            "missing values.*row 1",
        ),
        ({"X": X[-2:], "y": y[-2:], "bags": BAGS[-2:]}, "every bag is empty"),
        ({"model": "mil(pooling=men)"}, "Did you mean 'mean'"),
        ({"model": "mil(instance=[])"}, "at least one layer"),
        ({"model": "mil(bag=[0])"}, "whole number"),
        ({"prior": "flat"}, "Use it with map"),
        ({"model": "mil(instance=[2000])", "method": "nuts"}, "up to 5,000 weights"),
    ],
)
def test_bad_bags_are_refused(changes, message):
    with pytest.raises(sz.InputError, match=message):
        sz.fit(**{"X": X, "y": y, "bags": BAGS} | changes)


def test_a_large_bag_counts_once_in_the_standardization():
    X, y, bags = bag_problem(20)
    more = np.append(np.arange(len(X)), np.tile(np.flatnonzero(bags == "b1"), 200))
    X, y, bags = (x.iloc[more].reset_index(drop=True) for x in (X, y, bags))
    units = pose(X, y, bags=bags).setup.units
    centre = X.groupby(bags).mean().mean()
    np.testing.assert_allclose(units.input_centre, centre)
    np.testing.assert_allclose(
        units.input_scale**2, ((X - centre) ** 2).groupby(bags).mean().mean()
    )
