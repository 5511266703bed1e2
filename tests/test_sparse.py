"""A sparse X stays sparse, and gives the results of the dense one."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import shrinkzoo as sz
from shrinkzoo.data import sparse as sparse_tables
from shrinkzoo.data.io import libsvm
from shrinkzoo.models.packed import PackedDraws
from shrinkzoo.models.sparse import SparseDesign
from shrinkzoo.workflow.fit import result_of
from tests.marks import slow
from tests.problems import CONJUGATE, conjugate_posterior, exact_inclusion, pose
from tests.test_cli import run  # noqa: F401


@pytest.fixture(autouse=True)
def _small_tables_stay_sparse(monkeypatch):
    monkeypatch.setattr(sparse_tables, "FEWEST_CELLS", 0)
    monkeypatch.setattr(libsvm, "FEWEST_CELLS", 0)


def counts(rows=150, columns=8, seed=0):
    """Positive values, so that centring matters. The first two columns have effects."""
    rng = np.random.default_rng(seed)
    X = rng.poisson(2, (rows, columns)) * (rng.random((rows, columns)) < 0.2)
    return sparse.csr_array(X), 1 + 0.9 * X[:, 0] - 0.5 * X[:, 1] + rng.normal(size=rows)


def is_sparse(fit):
    return isinstance(result_of(fit).rows.inputs, SparseDesign)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(1, 3))
def test_the_operator_is_the_centred_and_scaled_matrix(seed, outputs):
    rng = np.random.default_rng(seed)
    raw = counts(12, 5, seed)[0].astype(float)
    centre = rng.normal(size=5) * [1, 1, 0, 1e3, 1]
    scale = rng.uniform(0.5, 2, 5)
    dense = (raw.toarray() - centre) / scale
    design = SparseDesign.encoding(raw, centre, scale)
    by_row = rng.random((12, outputs))
    draws = rng.normal(size=(4, 5, outputs)) * (rng.random((4, 5, 1)) < 0.5)
    rows = rng.integers(0, 12, 7)
    changed = dense.copy()
    changed[:, [3]] = by_row[:, :1]
    pairs = [
        (design @ draws[0], dense @ draws[0]),
        (design @ PackedDraws.of(draws, 1, is_sparse=True), dense @ draws),
        (design @ PackedDraws(draws.reshape(4, -1), draws.shape), dense @ draws),
        (by_row.T @ design.matrix, by_row.T @ dense),
        (design.squared_products(by_row), dense.T**2 @ by_row),
        (design.take(rows).joined(design).columns([4, 0]), dense[[*rows, *range(12)]][:, [4, 0]]),
        (design.with_columns([3], by_row[:, :1]).to_dense(), changed),
        (design.decoded(centre, scale).toarray(), raw.toarray()),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"standardize": False}, CONJUGATE])
def test_it_is_encoded_as_the_dense_matrix_is(options):
    X, y = counts()
    X = sparse.hstack([X, np.zeros((150, 1)), np.full((150, 1), 7.0), 1e9 + np.eye(150, 1)])
    X = sparse.hstack([X, sparse.csr_array((150, 10))], format="coo")
    y[3] = np.nan
    weights = np.arange(150) % 4 + 1.0 * (np.arange(150) == 0)
    ours, theirs = (pose(x, y, weights=weights, **options) for x in (X, X.toarray()))
    assert isinstance(ours.rows.inputs, SparseDesign)
    assert ours.setup.notices == theirs.setup.notices
    assert ours.setup.features.names == theirs.setup.features.names
    assert ours.setup.features.constants == theirs.setup.features.constants
    np.testing.assert_allclose(
        ours.rows.inputs.to_dense(), theirs.rows.inputs.to_dense(), atol=1e-4
    )


def test_gibbs_gives_the_exact_inclusion_probabilities():
    X, y = counts(24, 8)
    choices = CONJUGATE | {"prior": "spike-and-slab(scale=1, inclusion=0.3)"}
    fit = sz.fit(X, y, method="gibbs(draws=4000)", **choices)
    expected = exact_inclusion(X.toarray(), y, 0.3)
    np.testing.assert_allclose(fit.summary()["inclusion"], expected, atol=0.02)


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        ("binary", {"prior": "horseshoe"}),
        slow("binary", {"prior": "spike-and-slab(scale=1)", "columns": 200}),
        slow("binary", {"columns": 200}),
        slow("classes", {}),
        slow("continuous", {"weights": np.arange(150) % 3, "unshrunk": "x3", "columns": 40}),
        slow("continuous", {"likelihood": "student-t", "offset": np.linspace(0, 1, 150)}),
        slow("counts", {"likelihood": "negative-binomial"}),
        slow("counts", {"likelihood": "poisson"}),
        slow("positive", {"likelihood": "weibull", "events": np.arange(150) % 4 > 0}),
        slow("continuous", {"prior": "r2d2"}),
        slow("continuous", {"method": "nuts", "prior": "laplace"}),
        slow("binary", {"method": "nuts", "prior": "spike-and-slab"}),
        slow("binary", {"method": "ep"}),
        slow("continuous", {"method": "cavi"}),
        slow("continuous", {"method": "svi(batch_size=50)"}),
        slow("binary", {"method": "vadam", "prior": "normal"}),
        slow("continuous", {"method": "von", "prior": "normal"}),
        slow("continuous", {"method": "sgld(batch_size=50)", "prior": "normal"}),
        slow("continuous", {"method": "constant-sgd", "prior": "normal"}),
    ],
    ids=str,
)
def test_a_method_gives_the_posterior_of_the_dense_matrix(outcome, options):
    options = dict(options)
    X, y = counts(columns=options.pop("columns", 8))
    y = {
        "binary": y > 1,
        "classes": np.array(["a", "b", "c"])[np.digitize(y, [0.5, 2])],
        "counts": np.random.default_rng(0).poisson(np.exp(y / 3)),
        "positive": np.exp(y / 3),
    }.get(outcome, y)
    ours, theirs = (sz.fit(x, y, **options) for x in (X, X.toarray()))
    assert is_sparse(ours)
    found, expected = ours.summary(), theirs.summary()
    large = expected["sd"] > expected["sd"].max() / 3  # the others are seldom far from zero
    assert (abs(found["mean"] - expected["mean"]) < 0.25 * expected["sd"])[large].all()
    np.testing.assert_allclose(found["sd"][large], expected["sd"][large], rtol=0.25)


@pytest.mark.slow
def test_the_lasso_is_that_of_the_dense_matrix():
    X, y = counts()
    ours, theirs = (sz.fit(x, y, prior="laplace", method="map") for x in (X, X.toarray()))
    np.testing.assert_allclose(ours.summary()["mean"], theirs.summary()["mean"], atol=1e-3)


@pytest.fixture
def twins():
    X, y = counts()
    choices = {"likelihood": "normal(noise=1)", "prior": "normal(scale=1)"}
    return X, y, sz.fit(X, y, **choices), sz.fit(X.toarray(), y, **choices)


def test_it_predicts_and_is_saved_without_its_zeros(twins, tmp_path):
    X, _, ours, theirs = twins
    ours.save(tmp_path / "fit.nc")
    loaded = sz.load(tmp_path / "fit.nc")
    assert result_of(loaded).rows.inputs.num_stored == X.nnz
    expected = theirs.predict(X.toarray())
    for fit, rows in (loaded, X), (loaded, X.toarray()), (theirs, X.tocsc()):
        pd.testing.assert_frame_equal(fit.predict(rows), expected, rtol=1e-6)
    with pytest.raises(sz.InputError, match="X has 7 columns, but the fit had 8"):
        loaded.predict(X[:, 1:])


@pytest.mark.slow
def test_every_answer_is_that_of_the_dense_fit(twins, tmp_path):
    X, y, ours, theirs = twins
    answers = [
        lambda fit: fit.summary(per_sd=True),
        lambda fit: fit.selection(),
        lambda fit: fit.credible_sets().drop(columns="columns"),
        lambda fit: fit.effects("x0"),
        lambda fit: fit.check()[["passed"]],
        lambda fit: fit.prune(keep=3).summary()[["mean"]],
        lambda fit: fit.prune().summary()[["mean"]],
        lambda fit: pd.DataFrame(fit.log_density(X, y)),
        lambda fit: fit.encode(X),
        lambda fit: fit.update(X[:40], y[:40]).summary(),
        lambda fit: fit.update(X[:40].toarray(), y[:40]).summary(),
        lambda fit: sz.compare({"fit": fit}, folds=3).table.drop(columns="seconds"),
    ]
    for answer in answers:
        pd.testing.assert_frame_equal(answer(ours), answer(theirs), rtol=1e-5)
    assert ours.log_evidence == pytest.approx(theirs.log_evidence)
    comparison = sz.compare({"sparse": ours, "dense": theirs})
    assert set(comparison.table["verdict"]) == {"reference", "agrees"}
    comparison.save_report(tmp_path / "report")
    ours.to_onnx(tmp_path / "model.onnx")
    assert ours.to_arviz()["constant_data"]["inputs"].size == X.nnz


def test_a_frame_of_sparse_columns_keeps_its_names_and_a_missing_value_is_imputed():
    X, y = counts()
    frame = sparse_tables.sparse_frame(X, list("abcdefgh"))
    problem = pose(frame, y)
    assert problem.setup.features.names == list("abcdefgh")
    assert isinstance(problem.rows.inputs, SparseDesign)
    X = X.astype(float)
    X.data[0] = np.nan
    assert pose(X, y).setup.features.names[-1].endswith("[missing]")


def test_a_libsvm_file_stays_sparse_on_the_command_line(run):  # noqa: F811
    X, y = counts()
    dump_svmlight_file(X.toarray(), y, "train.svm", zero_based=False)
    dump_svmlight_file(X[:, :5].toarray(), y, "new.svm", zero_based=False)
    choices = "--prior normal(scale=1) --likelihood normal(noise=1) --model linear(intercept=False)"
    assert run(f"fit train.svm --target y --no-standardize {choices} --out fit.nc")[0] == 0
    assert is_sparse(sz.load("fit.nc"))
    predicted = pd.read_csv(io.StringIO(run("predict fit.nc new.svm")[1]))
    means = conjugate_posterior(X.toarray(), y)[0]
    np.testing.assert_allclose(predicted["mean"], X[:, :5] @ means[:5], atol=1e-6)
    pd.testing.assert_series_equal(
        sz.read_table("train.svm")["x1"], pd.Series(1.0 * X.toarray()[:, 0], name="x1")
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning", "ignore:This fit is not conv")
def test_memory_follows_the_stored_values(tmp_path):
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 20_000), density=5e-4, rng=rng, format="csr")
    y = 10 * X[:, [0, 1]].sum(1) + rng.normal(size=20_000)
    tracemalloc.start()
    model = sz.ShrinkageRegressor(prior="spike-and-slab", method="gibbs(draws=50, warmup=50)")
    model.fit(X, y).predict(X)
    model.fit_.save(tmp_path / "fit.nc")
    fit = sz.load(tmp_path / "fit.nc")
    selected = fit.selection()["selected"]
    fit.check(), fit.effects("x0"), fit.prune(), fit.summary(per_sd=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(selected.index[selected]) == ["x0", "x1"]
    assert peak < 8 * 20_000**2 / 4
