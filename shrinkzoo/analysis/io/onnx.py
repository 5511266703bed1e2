"""The mean network as an ONNX model of dense matrices, less the units that are gone."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkzoo.analysis.predict import predictive as prediction
from shrinkzoo.analysis.pruning import structure
from shrinkzoo.analysis.units import ONE_NETWORK, has_many_networks, one_network, to_predictive
from shrinkzoo.data.design.encoder import Features
from shrinkzoo.errors import InputError
from shrinkzoo.inference.base import Arrays
from shrinkzoo.models.bags import Bags, instances_of
from shrinkzoo.models.networks.mil import ATTENTION
from shrinkzoo.runtime.files import PathLike, replacing, require_writable
from shrinkzoo.runtime.progress import notify

if TYPE_CHECKING:
    from shrinkzoo.workflow.fit import Fit

try:
    import onnx
    import onnxruntime
except ImportError:
    raise InputError(
        "Export needs onnx and onnxruntime: install shrinkzoo's 'onnx' extra."
    ) from None

_OPSET, _IR_VERSION = 17, 8
_ROUNDING = 1e-3  # the gap that float32 may leave, in probability or in sds of y
_UNFAITHFUL = 0.2  # a gap from the posterior's predictions that the user should hear of
_CHECKED_ROWS = 200
_GATHER_COST = 250  # of picking one value in onnxruntime, in multiplications


def export(fit: "Fit", path: PathLike) -> None:
    require_writable(path)
    if not fit._setup.model.layers:
        raise InputError("A Flax module cannot be exported to ONNX. Its draws are in to_arviz().")
    if fit._shape[0] > 1 and has_many_networks(fit._setup, fit._source):
        notify(ONE_NETWORK)
    mean = to_predictive(one_network(fit._draws, fit._setup, fit._source), fit._setup).mean()
    mean = replace(
        mean, weights=structure.tidy(mean.model, mean.weights, fit._training.has_empty_bags)
    )
    model = _build(fit, mean.weights).SerializeToString()
    _check(fit, mean, model)
    with replacing(path) as temporary:
        temporary.write_bytes(model)
    if not fit._setup.features.recipe.is_plain:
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


def _build(fit: "Fit", weights: Arrays) -> Any:
    setup, graph, layers = fit._setup, _Graph(), fit._setup.model.layers
    features, outcome = setup.features, setup.outcome
    if not features.names:
        raise InputError("There is nothing to export: the fit uses no column.")
    # ONNX takes no empty matrix, so a layer that reads nothing keeps one idle input.
    live = [np.flatnonzero(structure.units_in_use(layer, weights)) for layer in layers]
    live = [units if len(units) else np.zeros(1, int) for units in live]
    live.append(np.arange(setup.layout.num_outputs))
    position = {name: index for index, name in enumerate(_columns(features))}
    columns, values = np.array([position[features.names[x]] for x in live[0]]), "X"
    for layer, reads, writes in zip(layers, live, live[1:], strict=False):
        matrix = weights[layer.weight][0][:, writes].astype(float)
        matrix = matrix.reshape(max(1, len(layer.pooling)), -1, len(writes))[:, reads]
        matrix = matrix.reshape(-1, len(writes))
        bias = weights[layer.bias][0][writes].astype(float) if layer.bias else np.zeros(len(writes))
        if layer is layers[0]:
            matrix = matrix / np.array(features.scale)[reads, None]
            bias = bias - np.array(features.centre)[reads] @ matrix
            values, matrix = _pick(graph, columns, len(_columns(features)), matrix)
        if layer is layers[-1]:
            matrix, bias = outcome.scale * matrix, outcome.scale * bias + outcome.centre
            if outcome.labels and len(writes) == 1:  # log odds, as a softmax over both labels
                matrix, bias = matrix * [0, 1], bias * [0, 1]
        if layer.pooling:
            scorer = weights[ATTENTION][0][reads] if ATTENTION in weights else None
            values = graph.add(
                "Concat", *(_pool(graph, x, values, scorer) for x in layer.pooling), axis=1
            )
        values = graph.add("Gemm", values, matrix, bias)
        if layer.activation != "identity":
            values = graph.add(layer.activation.capitalize(), values)
    if shifted := fit._training.offset is not None:
        offset = graph.add("Mul", "offset", np.array([0.0, 1.0])) if outcome.labels else "offset"
        values = graph.add("Add", values, offset)
    if outcome.labels:
        graph.add("Softmax", values, axis=1)
    elif outcome.counts:
        graph.add("Exp", values)
    graph.nodes[-1].output[0] = "prediction"

    describe, rows = (
        onnx.helper.make_tensor_value_info,
        "instances" if setup.model.bagged else "rows",
    )
    shape = [1 if setup.model.bagged else rows, len(outcome.labels or [0])]
    inputs = [describe("X", onnx.TensorProto.FLOAT, [rows, len(_columns(features))])]
    inputs += [describe("offset", onnx.TensorProto.FLOAT, [shape[0], 1])] * shifted
    outputs = [describe("prediction", onnx.TensorProto.FLOAT, shape)]
    model = onnx.helper.make_model(
        onnx.helper.make_graph(graph.nodes, setup.model.name, inputs, outputs, graph.constants),
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="shrinkzoo",
    )
    names = {"columns": _columns(features), "labels": outcome.labels}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in names.items()})
    return model


def _pick(
    graph: _Graph, columns: np.ndarray, total: int, matrix: np.ndarray
) -> tuple[str, np.ndarray]:
    """Gather the columns in use, unless multiplying the others by zero is clearly quicker."""
    width = matrix.shape[1]
    if len(columns) * (width + _GATHER_COST) < total * width + 32 * _GATHER_COST:
        return graph.add("Gather", "X", columns, axis=1), matrix
    spread = np.zeros((total, width))
    spread[columns] = matrix
    return "X", spread


def _pool(graph: _Graph, kind: str, values: str, scorer: np.ndarray | None) -> str:
    if scorer is None:
        return graph.add(f"Reduce{kind.capitalize()}", values, axes=[0])
    shares = graph.add("Softmax", graph.add("MatMul", values, scorer), axis=0)
    return graph.add("Gemm", shares, values, transA=1)


def _check(fit: "Fit", mean: prediction.Predictive, model: bytes) -> None:
    """Run the model in onnxruntime on some training rows, before anything is written."""
    features, outcome, training = fit._setup.features, fit._setup.outcome, fit._training
    rows = training.spread(_CHECKED_ROWS if training.bags is None else len(training.y))
    if training.bags is not None:
        rows = rows[training.inputs.sizes[rows] > 0][:_CHECKED_ROWS]
    inputs = training.inputs[rows]
    encoded = instances_of(inputs)
    X = np.zeros((len(encoded), len(_columns(features))), np.float32)
    with np.errstate(over="ignore"):
        X[:, np.isin(_columns(features), features.names)] = (
            encoded * features.scale + features.centre
        )
    calls = np.split(X, inputs.sizes.cumsum())[:-1] if isinstance(inputs, Bags) else [X]
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    feeds = [{"X": call} for call in calls]
    if training.offset is not None:
        offsets = np.split(np.float32(training.offset[rows, None] * outcome.scale), len(calls))
        feeds = [feed | {"offset": x} for feed, x in zip(feeds, offsets, strict=True)]
    found = np.concatenate([session.run(None, feed)[0] for feed in feeds]).astype(float)
    inputs = training.rows[rows]
    expected, size = mean.over(prediction.expectation, inputs), 1.0
    if not outcome.labels:
        found, size = (found - outcome.centre) / outcome.scale, fit._outcome.std() or 1.0
    if not (gap := np.abs(found - expected).max() / size) < _ROUNDING:
        raise InputError(
            f"In float32 the exported predictions would be off by {gap:.2g}, as y or a column is "
            "far from zero for its spread. Subtract a round number from it, and fit again."
        )
    posterior = fit._predictive.over(prediction.expectation, inputs)
    if (gap := np.sqrt(np.mean((posterior - expected) ** 2)) / size) > _UNFAITHFUL:
        notify(
            f"The mean network's predictions differ from the posterior's by {gap:.2g}, in "
            "probability or in sds of y. Check it on held-out rows before you use it."
        )
