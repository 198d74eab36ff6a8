"""Adds backpropagation to an exported graph, so that fitting needs no torch and no checkpoint.

Supports only the operators that `conformer.py` uses in a conformer block.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from stapes.models.acoustic.parakeet.graph import OnnxGraph

ONE = np.array(1, np.float32)
EPSILON = np.array(1e-20, np.float32)


def add_gradient_nodes(
    graph: OnnxGraph, nodes: Sequence[NodeProto], sources: Sequence[str], seed_grads: dict[str, str]
) -> list[str]:
    """Adds backward nodes from `seed_grads`, and returns the gradient names for `sources`."""
    dependents = set(sources)
    for node in nodes:
        if node.op_type != "Shape" and not dependents.isdisjoint(node.input):
            dependents.update(node.output)
    grads, builder = dict(seed_grads), _GradientBuilder(graph)
    for node in reversed(nodes):
        if node.output[0] not in grads:
            continue
        for index, name in enumerate(node.input):
            if name in dependents:
                grad = builder.add_input_gradient(node, index, [grads[y] for y in node.output])
                grads[name] = graph.add_op("Add", grads[name], grad) if name in grads else grad
    return [grads[source] for source in sources]


class _GradientBuilder:
    def __init__(self, graph: OnnxGraph) -> None:
        self._add_op = graph.add_op

    def add_input_gradient(self, node: NodeProto, input_index: int, output_grads: list[str]) -> str:
        op, grad = self._add_op, output_grads[0]
        x, y, attributes = node.input[input_index], node.output[0], _get_attributes(node)
        rules: dict[str, Callable[[], str]] = {
            "Add": lambda: grad,
            "Identity": lambda: grad,
            "Mul": lambda: op("Mul", grad, node.input[1 - input_index]),
            "Sigmoid": lambda: op("Mul", grad, op("Mul", y, op("Sub", ONE, y))),
            "Split": lambda: op("Concat", *output_grads, axis=attributes["axis"]),
            "Reshape": lambda: op("Reshape", grad, op("Shape", x)),
            "Flatten": lambda: op("Reshape", grad, op("Shape", x)),
            "Transpose": lambda: op("Transpose", grad, perm=np.argsort(attributes["perm"])),
            "Gemm": lambda: op("Gemm", grad, node.input[1]),  # the weights are stored transposed
            "MatMul": lambda: self._add_matmul_grad(node, input_index, grad),
            "FusedMatMul": lambda: self._add_matmul_grad(node, input_index, grad),
            "DynamicQuantizeMatMul": lambda: self._add_int8_matmul_grad(node, grad),
            "QuickGelu": lambda: self._add_silu_grad(x, y, grad),
            "Softmax": lambda: self._add_softmax_grad(y, grad),
            "LayerNormalization": lambda: self._add_layer_norm_grad(node, grad),
            "Slice": lambda: self._add_slice_grad(node, grad),
            "Conv": lambda: self._add_depthwise_conv_grad(node, grad),
        }
        return rules[node.op_type]()

    def _add_matmul_grad(self, node: NodeProto, input_index: int, grad: str) -> str:
        left, right = node.input
        is_transposed = _get_attributes(node).get("transB", 0)
        if input_index == 0:
            return self._add_op("FusedMatMul", grad, right, transB=1 - is_transposed)
        operands = (grad, left) if is_transposed else (left, grad)
        return self._add_op("FusedMatMul", *operands, transA=1)

    def _add_int8_matmul_grad(self, node: NodeProto, grad: str) -> str:
        # Each frame is scaled separately, or large gradients would quantize the rest to zero.
        op, (_, weight, scale, *_) = self._add_op, node.input
        grad = op("Mul", grad, scale)
        peak = op("Add", op("ReduceMax", op("Abs", grad), [-1]), EPSILON)
        operands = op("Div", grad, peak), op("Transpose", weight), ONE
        return op("Mul", op("DynamicQuantizeMatMul", *operands), peak)

    def _add_silu_grad(self, x: str, y: str, grad: str) -> str:
        op = self._add_op
        return op("Mul", grad, op("Add", y, op("Mul", op("Sigmoid", x), op("Sub", ONE, y))))

    def _add_softmax_grad(self, y: str, grad: str) -> str:
        op = self._add_op
        return op("Mul", y, op("Sub", grad, op("ReduceSum", op("Mul", grad, y), [-1])))

    def _add_layer_norm_grad(self, node: NodeProto, grad: str) -> str:
        op, (x, gain, _) = self._add_op, node.input

        def add_mean(tensor: str) -> str:
            return op("ReduceMean", tensor, [-1])

        centered, grad = op("Sub", x, add_mean(x)), op("Mul", grad, gain)
        epsilon = np.array(_get_attributes(node)["epsilon"], np.float32)
        variance = op("Add", add_mean(op("Mul", centered, centered)), epsilon)
        projection = op("Mul", centered, op("Div", add_mean(op("Mul", grad, centered)), variance))
        numerator = op("Sub", op("Sub", grad, add_mean(grad)), projection)
        return op("Div", numerator, op("Sqrt", variance))

    def _add_slice_grad(self, node: NodeProto, grad: str) -> str:
        op, (x, start, _, axis) = self._add_op, node.input
        removed = op("Gather", op("Sub", op("Shape", x), op("Shape", grad)), axis)
        return op("Pad", grad, op("Concat", start, op("Sub", removed, start), axis=0), "", axis)

    def _add_depthwise_conv_grad(self, node: NodeProto, grad: str) -> str:
        op, attributes = self._add_op, _get_attributes(node)
        flipped_kernel = op("Slice", node.input[1], [-1], [np.iinfo(np.int64).min], [3], [-1])
        return op("Conv", grad, flipped_kernel, group=attributes["group"], pads=attributes["pads"])


def _get_attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
