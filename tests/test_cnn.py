"""The convolutional network: what it computes, and what pruning and export make of it."""

import jax
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import correlate

import shrinkzoo as sz
from shrinkzoo.analysis.pruning import structure
from shrinkzoo.inference import METHODS
from shrinkzoo.models import Cnn
from shrinkzoo.models.design import DenseDesign
from shrinkzoo.models.layout import Layout
from shrinkzoo.models.priors import PRIORS
from shrinkzoo.runtime.devices import computing_on
from tests.marks import slow
from tests.problems import pose, random_weights

pytestmark = pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
SMALL = "cnn(shape=[7, 6, 2], channels=[8], kernel=3, hidden=[8])"
DEEP = Cnn(shape=(11, 10, 2), channels=(3, 4), kernel=2, hidden=(5,))


def strokes(rows=400, seed=0):
    """A short stroke lies anywhere in the second channel. The first is noise in other units."""
    rng = np.random.default_rng(seed)
    images = rng.normal(size=(rows, 7, 6, 2)) * [20, 0.2] + [100, 0]
    is_upright = np.arange(rows) % 2 == 1
    for image, upright in zip(images, is_upright, strict=True):
        top, left = rng.integers(1, 4, 2)
        image[top : top + 1 + 2 * upright, left : left + 3 - 2 * upright, 1] += 1
    images[:, 0, 0, 1] = 0
    return images.reshape(rows, -1), np.where(is_upright, "upright", "flat")


def by_hand(model, weights, image):
    maps = image.reshape(model.shape).transpose(2, 0, 1)
    for number, width in enumerate(model.channels, start=1):
        filters = weights[f"conv{number}_weight"].T.reshape(width, -1, model.kernel, model.kernel)
        maps = np.stack([correlate(maps, own, "valid")[0] for own in filters])
        maps = np.maximum(maps + weights[f"conv{number}_bias"][:, None, None], 0)
        windows = np.lib.stride_tricks.sliding_window_view(maps, (2, 2), axis=(1, 2))
        maps = windows[:, ::2, ::2].max((3, 4))
    hidden = np.maximum(maps.ravel() @ weights["hidden1_weight"] + weights["hidden1_bias"], 0)
    return hidden @ weights["output_weight"] + weights["output_bias"]


def exported(fit, folder):
    fit.to_onnx(path := folder / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    return lambda X: session.run(None, {"X": np.asarray(X, np.float32)})[0]


def count_in_onnx(path):
    """The multiply-adds of its convolutions and products, from the shapes that ONNX infers."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    sizes = {x.name: np.prod(x.dims) for x in graph.initializer}
    shapes = {x.name: [d.dim_value for d in x.type.tensor_type.shape.dim] for x in graph.value_info}
    nodes = [node for node in graph.node if node.op_type in ("Conv", "Gemm")]
    return sum(sizes[node.input[1]] * np.prod(shapes[node.output[0]][2:]) for node in nodes)


@pytest.fixture(scope="module")
def fit():
    choices = {"prior": "ard(per=unit)", "method": "vadam(steps=2500)", "likelihood_weight": 1}
    return sz.fit(*strokes(), model=SMALL, **choices)


def test_the_default_is_lenet_5():
    shapes = Cnn().shrunk_shapes(Layout(784, 10)) | Cnn().wide_shapes(Layout(784, 10))
    assert sum(np.prod(shape) for shape in shapes.values()) == 431_080
    assert sum(x.positions * np.prod(shapes[x.weight]) for x in Cnn().layers) == 2_293_000


@pytest.mark.brief
@pytest.mark.parametrize("rows", [3, 301])  # many are taken in blocks
def test_it_matches_scipys_correlation(rows):
    weights = random_weights(DEEP, Layout(220, 3))
    X = np.random.default_rng(0).normal(size=(rows, 220))
    with computing_on():
        found = jax.jit(DEEP.apply)(weights, DenseDesign(X))
    np.testing.assert_allclose(found, [by_hand(DEEP, weights, image) for image in X], atol=1e-9)


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.floats(0.02, 0.5))
def test_removing_dead_and_constant_channels_changes_no_output(seed, share):
    rng = np.random.default_rng(seed)
    weights = {
        name: array * (rng.random(array.shape) < (share if array.ndim == 2 else 1))
        for name, array in random_weights(DEEP, Layout(220, 3), seed).items()
    }
    tidy = structure.tidy(DEEP, {name: x[None] for name, x in weights.items()}, False)
    image = rng.normal(size=220)
    found = by_hand(DEEP, {name: x[0] for name, x in tidy.items()}, image)
    np.testing.assert_allclose(found, by_hand(DEEP, weights, image), atol=1e-9)


def test_constant_pixels_stay_and_each_channel_has_one_centre_and_scale():
    X = strokes()[0]
    pixels = X.reshape(-1, 2)
    expected = ((pixels - pixels.mean(0)) / pixels.std(0)).reshape(X.shape)
    np.testing.assert_allclose(pose(X, strokes()[1], model=SMALL).rows.inputs.to_dense(), expected)


@pytest.mark.parametrize(
    ("prior", "scales"),
    [("ard(per=unit)", [(2, 1), (8, 1), (8, 1)]), ("ard", [(18, 8), (32, 8), (8, 1)])],
)
def test_a_channel_shares_one_scale_only_per_unit(prior, scales):
    assert list(pose(*strokes(20), model=SMALL, prior=prior).target.scale_shapes.values()) == scales


def test_pruning_removes_whole_channels_and_the_export_is_smaller(fit, tmp_path):
    X, y = strokes(seed=1)
    small = fit.prune()
    found = exported(small, tmp_path)(X)
    assert np.mean(np.array(["flat", "upright"])[found.argmax(1)] == y) > 0.95
    assert np.mean(small.predict(X).idxmax(axis=1) == y) > 0.95
    graph = onnx.load(tmp_path / "model.onnx").graph
    (filters,) = (x.dims for x in graph.initializer if len(x.dims) == 4)
    assert filters[0] <= 4
    assert filters[1:] == [1, 3, 3]  # the channel of noise is not read
    assert fit.multiply_adds == 20 * 18 * 8 + 32 * 8 + 8
    last = [x.dims for x in graph.initializer if len(x.dims) == 2][-1]
    mirrored = last[0]  # the one output is written for both classes
    assert small.multiply_adds == count_in_onnx(tmp_path / "model.onnx") - mirrored


def test_the_frontier_has_the_multiply_adds(fit):
    small = fit.prune()
    table = sz.frontier({"cnn": [fit, small]}, *strokes(50, seed=1)).table
    assert list(table["multiply_adds"]) == [fit.multiply_adds, small.multiply_adds]


def test_a_saved_fit_predicts_the_same(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    again, X = sz.load(tmp_path / "fit.nc"), strokes(9)[0]
    assert again.model == fit.model
    pd.testing.assert_frame_equal(again.predict(X), fit.predict(X))


@pytest.mark.brief
@pytest.mark.parametrize("shape", [[11, 10, 2], slow([20, 11])])
def test_the_export_of_a_point_estimate_is_exact_in_the_users_columns(shape, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(5, 3, size=(40, 220))).add_prefix("p")
    X.insert(7, "taken", pd.date_range("2020", periods=40))
    model = Cnn(shape=shape, channels=(3, 4), kernel=2, hidden=())
    choices = {"prior": "normal(scale=1)", "method": "map(steps=30)"}
    point = sz.fit(X, X["p0"], model=model, **choices).prune(tolerance=0.1)
    found = exported(point, tmp_path)(X.assign(taken=0))[:, 0]
    assert found.std() > 0.1
    np.testing.assert_allclose(found, point.predict(X)["mean"], atol=1e-3)


@pytest.mark.slow
def test_pixels_in_large_units_need_no_standardizing():
    X, y = strokes()
    choices = {"prior": "flat", "method": "map(steps=500)", "standardize": False}
    point = sz.fit(255 * X, y, model=SMALL, **choices)
    assert np.mean(point.predict(255 * X).idxmax(axis=1) == y) > 0.9


def frame(**columns):
    return pd.DataFrame(strokes(20)[0]).add_prefix("p").assign(**columns)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (frame(), {"model": "cnn"}, r"\[28, 28, 1\] have 784 values, but X has 84"),
        (frame(age=range(20)), {}, "84 values, but X has 85"),
        (frame(p3=["a", "b"] * 10), {}, "categories in 'p3'"),
        (frame(p3=[np.nan, 1] * 10), {}, "missing values in 'p3'"),
        (frame(), {"formula": "p0 + p1"}, "no formula"),
        (frame(), {"unshrunk": "p0"}, "none can be unshrunk"),
        (frame(), {"column_groups": {"pair": ["p0", "p1"]}}, "no column_groups"),
        (frame(), {"model": "cnn(shape=[7, 6, 2])"}, "at least 16 × 16"),
        (frame(), {"model": "cnn(shape=84)"}, "height, width, channels"),
        (frame(), {"model": "cnn(channels=[])"}, "at least one layer"),
        (strokes(20)[0].reshape(20, 7, 6, 2), {}, r"X.reshape\(len\(X\), -1\)"),
    ],
)
def test_what_is_no_image_is_refused(X, options, message):
    with pytest.raises(sz.InputError, match=message):
        sz.fit(X, strokes(20)[1], **{"model": SMALL} | options)


def test_images_with_a_missing_pixel_can_be_dropped():
    X = frame(p3=[np.nan, 1, 2, 3] * 5)
    assert len(pose(X, strokes(20)[1], model=SMALL, missing="drop").rows) == 15


def combinations():
    methods = {name: "normal(scale=1)" for name, x in METHODS.items() if x.takes_batches}
    methods["variational-dropout"] = "normal-jeffreys"
    priors = [name for name in PRIORS if name != "flat"]
    per_unit = [f"{name}(per=unit)" for name in priors if "per" in PRIORS[name]().options()]
    return [*methods.items(), ("map", "flat"), *(("vadam", x) for x in priors + per_unit)]


@pytest.mark.slow
@pytest.mark.parametrize(("method", "prior"), combinations())
def test_every_prior_and_minibatch_method_learns_the_strokes(method, prior):
    choices = {"prior": prior, "method": f"{method}(steps=3000)", "likelihood_weight": 1}
    small = sz.fit(*strokes(), model=SMALL, **choices).prune()
    X, y = strokes(seed=1)
    assert np.mean(small.predict(X).idxmax(axis=1) == y) > 0.9
