"""Changes to a converted ONNX graph, which keep to the standard's own operators."""

from collections.abc import Mapping

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

MIN_SIZE_TO_QUANTIZE = 1024  # values in one array


def fix_inputs(graph: onnx.GraphProto, values: Mapping[str, ArrayLike]) -> None:
    """Turn the inputs of these names into constants."""
    for each in [each for each in graph.input if each.name in values]:
        graph.input.remove(each)
        graph.initializer.append(numpy_helper.from_array(np.asarray(values[each.name]), each.name))


def replace_erfc(graph: onnx.GraphProto) -> None:
    """Keras's GELU uses erfc, which ONNX lacks. It is 1 - erf."""
    nodes = []
    for node in graph.node:
        if node.op_type == "Erfc":
            (result,) = node.output
            nodes += [
                helper.make_node("Erf", node.input, [f"{result}/erf"]),
                helper.make_node("Constant", [], [f"{result}/one"], value_float=1.0),
                helper.make_node("Sub", [f"{result}/one", f"{result}/erf"], [result]),
            ]
        else:
            nodes.append(node)
    _set_nodes(graph, nodes)


def quantize_weights(graph: onnx.GraphProto) -> None:
    """Store each large kernel as 8-bit numbers, with one scale for each output channel.

    The arithmetic stays in float32. A transformer's activations have outliers, so that quantising
    those too, as onnxruntime's own tool does, changes many predictions.
    """
    output_axis = {}
    for node in graph.node:
        if node.op_type in ("Conv", "MatMul", "Gemm"):
            is_transposed = any(each.name == "transB" and each.i for each in node.attribute)
            output_axis[node.input[1]] = 0 if node.op_type == "Conv" or is_transposed else -1

    restoring = []
    for tensor in list(graph.initializer):
        name, values = tensor.name, numpy_helper.to_array(tensor)
        is_large = values.dtype == np.float32 and values.size >= MIN_SIZE_TO_QUANTIZE
        if name in output_axis and is_large:
            others = tuple(np.delete(range(values.ndim), output_axis[name]))
            scale = np.abs(values).max(others, keepdims=True).clip(1e-20) / 127
            levels = np.round(values / scale).astype(np.int8)
            tensor.CopyFrom(numpy_helper.from_array(levels, f"{name}/levels"))
            graph.initializer.append(numpy_helper.from_array(scale, f"{name}/scale"))
            cast = helper.make_node("Cast", [tensor.name], [f"{name}/cast"], to=TensorProto.FLOAT)
            restoring += [cast, helper.make_node("Mul", [f"{name}/cast", f"{name}/scale"], [name])]
    _set_nodes(graph, [*restoring, *graph.node])


def _set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    graph.ClearField("node")
    graph.node.extend(nodes)
