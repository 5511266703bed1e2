"""The mean network as an ONNX model of dense matrices, less the units that are gone."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.pruning.compact import LivePart, live_parts, mean_networks
from shrinkzoo.analysis.pruning.structure import ONE_NETWORK
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.data.design.encoder import Features
from shrinkzoo.errors import InputError
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.networks.cnn import POOL
from shrinkzoo.models.networks.mil import ATTENTION
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.files import PathLike, replacing, require_writable
from shrinkzoo.runtime.progress import notify

try:
    import onnx
    import onnxruntime
except ImportError:
    raise InputError(
        "Export needs onnx and onnxruntime: install shrinkzoo's 'onnx' extra."
    ) from None

_OPSET = 17
_IR_VERSION = 8
_ROUNDING = 1e-3  # the error that float32 may leave, in probability or in sds of y
_UNFAITHFUL = 0.2  # a difference from the posterior's predictions that the user should hear of
_CHECKED_ROWS = 200
_GATHER_COST = 250  # of picking one value in onnxruntime, in multiplications


def export(result: FitResult, path: PathLike) -> None:
    require_writable(path)
    if not result.setup.model.layers:
        raise InputError("A Flax module cannot be exported to ONNX. Its draws are in to_arviz().")
    if result.setup.group_terms:
        raise InputError(
            "Group-level terms cannot be exported to ONNX. Their effects are in group_effects()."
        )
    if not result.setup.features.names:
        raise InputError("There is nothing to export: the fit uses no predictor.")
    means = mean_networks(result)
    if result.has_many_networks and len(means) < result.shape[0]:
        notify(ONE_NETWORK)
    model = _build(result, means).SerializeToString()
    _check(result, means, model)
    with replacing(path) as temporary:
        temporary.write_bytes(model)
    if not result.setup.features.recipe.is_plain:
        notify("The model takes encoded columns, as fit.encode(X) gives and its metadata lists.")


def _columns(features: Features) -> list[str]:
    """Those of the exported model's X: the user's own, unless they have to be encoded."""
    return features.columns if features.recipe.is_plain else features.names


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operation: str, *arguments: str | np.ndarray, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self._constant(x) for x in arguments]
        result = f"{operation.lower()}{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operation, names, [result], **attributes))
        return result

    def _constant(self, array: np.ndarray) -> str:
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(onnx.numpy_helper.from_array(array, f"array{len(self.constants)}"))
        return self.constants[-1].name


def _build(result: FitResult, means: list[Predictive]) -> Any:
    graph = _Graph()
    predictions = [_predict(graph, result, mean) for mean in means]
    if len(predictions) > 1:
        graph.add("Mean", *predictions)
    graph.nodes[-1].output[0] = "prediction"
    gains = result.setup.likelihood.output_layer(means[0].parameters).gains
    return _model(result, graph, width=len(gains) * means[0].num_outputs)


def _predict(graph: _Graph, result: FitResult, mean: Predictive) -> str:
    """The units of X and of the predictor are folded into the first and the last layer."""
    setup = result.setup
    units = setup.units
    output = setup.likelihood.output_layer(mean.parameters)
    gains = np.array(output.gains)
    parts = live_parts(mean, least=1)  # ONNX takes no empty matrix
    values, parts[0] = _read_inputs(graph, setup, parts[0])
    parts[-1] = parts[-1]._replace(
        matrix=gains * units.scale * parts[-1].matrix,
        bias=gains * (units.scale * parts[-1].bias + units.centre) + output.shift,
    )
    convolutions = [part for part in parts if part.layer.kernel]
    for part in convolutions:
        values = _layer(graph, values, part, mean.weights)
    if convolutions:
        values = graph.add("Flatten", values)
    for part in parts[len(convolutions) :]:
        values = _layer(graph, values, part, mean.weights)
    if result.rows.offset is not None:
        offset = graph.add("Mul", "offset", gains) if len(gains) > 1 else "offset"
        values = graph.add("Add", values, offset)
    if output.operator:
        values = graph.add(output.operator, values)
    return values if output.mixing is None else graph.add("MatMul", values, output.mixing)


def _read_inputs(graph: _Graph, setup: Setup, first: LivePart) -> tuple[str, LivePart]:
    """What the first layer reads of X, and that layer for X in its own units."""
    # Channel c of an image is centred and scaled as input c, its value in the first pixel.
    sources = first.reads.repeat(first.layer.span)
    matrix = first.matrix / setup.units.input_scale[sources, None]
    bias = first.bias - setup.units.input_centre[sources] @ matrix
    if setup.model.image:
        values = _channels(graph, setup, first.reads)
    else:
        values, matrix = _pick(graph, setup.features, first.reads, matrix)
    return values, first._replace(matrix=matrix, bias=bias)


def _channels(graph: _Graph, setup: Setup, reads: np.ndarray) -> str:
    """On axes (image, channel, height, width)."""
    height, width, channels = setup.model.image
    columns = _columns(setup.features)
    pixels = "X"
    if len(columns) > len(setup.features.names):
        places = np.flatnonzero(np.isin(columns, setup.features.names))
        pixels = graph.add("Gather", pixels, places, axis=1)
    if channels == 1:
        return graph.add("Reshape", pixels, np.array([-1, 1, height, width]))
    images = graph.add("Reshape", pixels, np.array([-1, height, width, channels]))
    return graph.add("Gather", graph.add("Transpose", images, perm=[0, 3, 1, 2]), reads, axis=1)


def _layer(graph: _Graph, values: str, part: LivePart, weights: Arrays) -> str:
    layer, reads, matrix, bias = part
    if layer.pooling:
        scorer = weights[ATTENTION][0][reads] if ATTENTION in weights else None
        pooled = [_pool(graph, kind, values, scorer) for kind in layer.pooling]
        values = graph.add("Concat", *pooled, axis=1)
    if layer.kernel:
        filters = matrix.T.reshape(len(bias), len(reads), layer.kernel, layer.kernel)
        values = graph.add("Conv", values, filters, bias)
    else:
        values = graph.add("Gemm", values, matrix, bias)
    if layer.activation != "identity":
        values = graph.add(layer.activation.capitalize(), values)
    if layer.kernel:
        values = graph.add("MaxPool", values, kernel_shape=[POOL, POOL], strides=[POOL, POOL])
    return values


def _model(result: FitResult, graph: _Graph, width: int) -> Any:
    def tensor(name: str, *shape: int | str) -> Any:
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    setup = result.setup
    columns = _columns(setup.features)
    rows: int | str = 1 if setup.model.bagged else "rows"
    inputs = [tensor("X", "instances" if setup.model.bagged else rows, len(columns))]
    if result.rows.offset is not None:
        inputs.append(tensor("offset", rows, 1))
    outputs = [tensor("prediction", rows, width)]
    model = onnx.helper.make_model(
        onnx.helper.make_graph(graph.nodes, setup.model.name, inputs, outputs, graph.constants),
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="shrinkzoo",
    )
    names = {"columns": columns, "labels": setup.encoding.labels}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in names.items()})
    return model


def _pick(
    graph: _Graph, features: Features, reads: np.ndarray, matrix: np.ndarray
) -> tuple[str, np.ndarray]:
    """Gather the columns in use, unless multiplying the others by zero is clearly quicker."""
    position = {name: index for index, name in enumerate(_columns(features))}
    columns = np.array([position[features.names[x]] for x in reads])
    width = matrix.shape[1]
    if len(columns) * (width + _GATHER_COST) < len(position) * width + 32 * _GATHER_COST:
        return graph.add("Gather", "X", columns, axis=1), matrix
    padded = np.zeros((len(position), width))
    padded[columns] = matrix
    return "X", padded


def _pool(graph: _Graph, kind: str, values: str, scorer: np.ndarray | None) -> str:
    if scorer is None:
        return graph.add(f"Reduce{kind.capitalize()}", values, axes=[0])
    shares = graph.add("Softmax", graph.add("MatMul", values, scorer), axis=0)
    return graph.add("Gemm", shares, values, transA=1)


def _check(result: FitResult, means: list[Predictive], model: bytes) -> None:
    """Run the model in onnxruntime on some training rows, before anything is written."""
    rows = result.rows
    if isinstance(rows.inputs, Bags):  # it takes no empty bag
        filled = np.flatnonzero(rows.weights * rows.inputs.sizes)
        rows = rows.take(filled[:_CHECKED_ROWS])
    else:
        rows = rows.thinned(_CHECKED_ROWS)
    rows = replace(rows, response={})  # it predicts a single trial
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    found = np.concatenate([session.run(None, feed)[0] for feed in _feeds(result, rows)])
    expected = np.mean([mean.over(Mixture.mean, rows) for mean in means], axis=0)
    unit = result.setup.likelihood.error_unit(result.rows)
    error = np.abs(found - expected).max() / unit
    if not error < _ROUNDING:
        raise InputError(
            f"In float32 the exported predictions would be off by {error:.2g}, as y or a column is "
            "far from zero for its spread. Subtract a round number from it, and fit again."
        )
    posterior = Predictive.of(result).over(Mixture.mean, rows)
    difference = np.sqrt(np.mean((posterior - expected) ** 2)) / unit
    if difference > _UNFAITHFUL:
        notify(
            f"The mean network's predictions differ from the posterior's by {difference:.2g}, in "
            "probability or in sds of y. Check it on held-out rows before you use it."
        )


def _feeds(result: FitResult, rows: Rows) -> list[Arrays]:
    """The exported model's inputs for these rows: one call, or one for each bag."""
    features = result.setup.features
    columns = _columns(features)
    values = rows.inputs.to_dense() * features.scale + features.centre
    X = np.zeros((len(values), len(columns)), np.float32)
    with np.errstate(over="ignore"):
        X[:, np.isin(columns, features.names)] = values
    calls = np.split(X, rows.inputs.sizes.cumsum())[:-1] if isinstance(rows.inputs, Bags) else [X]
    if rows.offset is None:
        return [{"X": call} for call in calls]
    offsets = np.split(rows.offset[:, None].astype(np.float32), len(calls))
    return [{"X": call, "offset": offset} for call, offset in zip(calls, offsets, strict=True)]
