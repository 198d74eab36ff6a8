"""Builds an ONNX graph node by node, and streams its weights to an external data file."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]
Affine = tuple[Array, Array]  # weight, bias
Operand = str | Array | list[int]  # a node output, a constant, or an int64 constant

PAGE_BYTES = 4096  # weights are page-aligned, so that the runtime can memory-map them
# 7 bits: 8 are no more accurate, and their sums overflow on x86 processors without VNNI.
MAX_QUANTIZED_WEIGHT = 63
CONTRIB_OPS = ("DynamicQuantizeMatMul", "FusedMatMul", "QuickGelu")  # in com.microsoft


class OnnxGraph:
    def __init__(self, weights_file: BinaryIO | None, base: onnx.GraphProto | None = None) -> None:
        """Extends `base`, if given. Stores weights in `weights_file`, or inline without a file."""
        self._weights_file = weights_file
        self._inputs: list[onnx.ValueInfoProto] = list(base.input if base else ())
        self._nodes: list[onnx.NodeProto] = list(base.node if base else ())
        self._constants: list[TensorProto] = list(base.initializer if base else ())

    def add_op(self, op_type: str, *operands: Operand, **attributes: Any) -> str:
        return self._add_node(op_type, 1, *operands, **attributes)[0]

    def add_alias(self, x: str, alias: str) -> str:
        self._nodes.append(helper.make_node("Identity", [x], [alias]))
        return alias

    def add_split(self, x: str, output_count: int, axis: int) -> list[str]:
        return self._add_node("Split", output_count, x, axis=axis, num_outputs=output_count)

    def add_silu(self, x: str) -> str:
        return self.add_op("QuickGelu", x, alpha=1.0)

    def add_int8_linear(self, x: str, weight: Array, bias: Array) -> str:
        """Adds `x @ weight.T + bias`, quantizing `weight` per row. Returns the output name."""
        scale = np.abs(weight).max(axis=1).clip(1e-12) / MAX_QUANTIZED_WEIGHT
        quantized = np.rint(weight / scale[:, None]).astype(np.int8)
        return self.add_op("DynamicQuantizeMatMul", x, quantized.T, scale, "", bias)

    def add_input(self, input_name: str, *shape: int | None, dtype: int = TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(input_name, dtype, shape))
        return input_name

    def save_model(self, path: Path, **outputs: str) -> None:
        onnx.save(self.build_model(path.stem, **outputs), path)

    def build_model(self, graph_name: str, **outputs: str) -> onnx.ModelProto:
        for name, x in outputs.items():
            self.add_alias(x, name)
        infos = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, graph_name, self._inputs, infos, self._constants)
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def _add_node(
        self, op_type: str, output_count: int, *operands: Operand, **attributes: Any
    ) -> list[str]:
        inputs = [x if isinstance(x, str) else self._add_constant(x) for x in operands]
        outputs = [f"{op_type}_{len(self._nodes)}_{i}" for i in range(output_count)]
        domain = "com.microsoft" if op_type in CONTRIB_OPS else None
        self._nodes.append(helper.make_node(op_type, inputs, outputs, domain=domain, **attributes))
        return outputs

    def _add_constant(self, constant: Array | list[int]) -> str:
        array = np.array(constant, np.int64) if isinstance(constant, list) else constant
        name, file = f"constant_{len(self._constants)}", self._weights_file
        if file is None or array.nbytes < PAGE_BYTES:
            self._constants.append(numpy_helper.from_array(array, name))
            return name
        offset = file.seek(-file.tell() % PAGE_BYTES + file.tell())
        file.write(array.tobytes())
        data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=name, dims=array.shape, data_type=data_type)
        tensor.data_location = TensorProto.EXTERNAL
        location = {"location": Path(file.name).name, "offset": offset, "length": array.nbytes}
        for key, entry in location.items():
            tensor.external_data.add(key=key, value=str(entry))
        self._constants.append(tensor)
        return name
