"""Writing an ONNX graph node by node, with its weights streamed to a separate file."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

GPU_OPSET = 17  # the CUDA provider has a kernel for every operator of the GPU graphs
CPU_OPSET = 23  # for Attention
IR_VERSION = 11
CONTRIB_DOMAIN = "com.microsoft"
CONTRIB_OPERATORS = {
    "BiasGelu",
    "FastGelu",
    "FusedMatMul",
    "Gelu",
    "MatMulIntegerToFloat",
    "MultiHeadAttention",
    "RotaryEmbedding",
    "SkipLayerNormalization",
}
INLINE_BYTES = 256  # shapes and scalars: shape inference reads them from the graph itself
ALIGNMENT = 4096  # lets onnxruntime map the weights instead of reading them


def get_weights_path(graph_path: Path) -> Path:
    return graph_path.with_suffix(".weights")


class GraphBuilder:
    """Methods return the names of the values that they add to the graph.

    The weights do not pass through protobuf, so its 2 GB limit does not apply.
    """

    def __init__(self, path: Path, weights: BinaryIO, for_gpu: bool = False) -> None:
        self.path, self._weights = path, weights
        self.opset = GPU_OPSET if for_gpu else CPU_OPSET
        self.graph = helper.make_graph([], path.stem, [], [])

    def add_input(self, name: str, dtype: Any, shape: list[int | str]) -> str:
        self.graph.input.append(_create_value_info(name, dtype, shape))
        return name

    def add_constant(self, values: Any, dtype: Any = None) -> str:
        array = np.asarray(values, dtype, order="C")
        name = f"constant_{len(self.graph.initializer)}"
        if array.nbytes <= INLINE_BYTES:
            self.graph.initializer.append(numpy_helper.from_array(array, name))
            return name
        self._weights.write(bytes(-self._weights.tell() % ALIGNMENT))
        tensor = self.graph.initializer.add(
            name=name,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            dims=array.shape,
            data_location=TensorProto.EXTERNAL,
        )
        tensor.external_data.add(key="location", value=get_weights_path(self.path).name)
        tensor.external_data.add(key="offset", value=str(self._weights.tell()))
        tensor.external_data.add(key="length", value=str(array.nbytes))
        self._weights.write(array.data)
        return name

    def add_integers(self, *values: int) -> str:
        return self.add_constant(values, np.int64)

    def add_multi_output_node(
        self, operator: str, output_count: int, *inputs: str, **attributes: Any
    ) -> list[str]:
        name = f"{operator}_{len(self.graph.node)}"
        names = [f"{name}_{index}" for index in range(output_count)]
        domain = CONTRIB_DOMAIN if operator in CONTRIB_OPERATORS else ""
        while inputs and not inputs[-1]:  # omitted optional inputs
            inputs = inputs[:-1]
        node = helper.make_node(operator, inputs, names, name, domain=domain, **attributes)
        self.graph.node.append(node)
        return names

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.add_multi_output_node(operator, 1, *inputs, **attributes)[0]

    def add_cast(self, value: str, dtype: Any) -> str:
        return self.add_node("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def save_graph(self, name: str, dtype: Any, shape: list[int | str]) -> None:
        """Name the last node's result as the output, and save the graph."""
        self.graph.node[-1].output[0] = name
        self.graph.output.append(_create_value_info(name, dtype, shape))
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(CONTRIB_DOMAIN, 1)]
        model = helper.make_model(self.graph, opset_imports=opsets, ir_version=IR_VERSION)
        self.path.write_bytes(model.SerializeToString())


def _create_value_info(name: str, dtype: Any, shape: list[int | str]) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)
