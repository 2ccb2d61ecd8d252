"""A float32 variant of a float16 graph, for rescoring the rows on which the graph overflows."""

from pathlib import Path

import onnx
from onnx import TensorProto, helper

ACTIVATION_NAME = "hidden"  # passed between graphs, so it must not be rounded to float16


def get_fp32_variant_path(graph_path: Path) -> Path:
    return graph_path.with_suffix(".fp32.onnx")


def write_fp32_variant(graph_path: Path) -> None:
    """Write a graph that reads the same weights file, and casts each weight where it is used.

    The input or output `hidden` becomes float32. All other inputs keep their types.
    """
    model = onnx.load(graph_path, load_external_data=False)
    graph = model.graph
    for value in (*graph.input, *graph.output):
        if value.name == ACTIVATION_NAME:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    types |= {value.name: value.type.tensor_type.elem_type for value in graph.input}
    fp16_names = {name for name, data_type in types.items() if data_type == TensorProto.FLOAT16}

    nodes, cast_names = [], set()
    for node in graph.node:
        if node.op_type == "Cast" and node.attribute[0].i == TensorProto.FLOAT16:
            node.attribute[0].i = TensorProto.FLOAT
        elif node.op_type == "Gather" and node.input[0] in fp16_names:
            fp16_names.add(node.output[0])  # cast the gathered rows, not the embedding table
        else:
            for index, name in enumerate(node.input):
                if name in fp16_names:
                    node.input[index] = cast_name = f"{name}_fp32"
                    if cast_name not in cast_names:
                        cast_names.add(cast_name)
                        nodes.append(
                            helper.make_node("Cast", [name], [cast_name], to=TensorProto.FLOAT)
                        )
        nodes.append(node)
    model.graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
    get_fp32_variant_path(graph_path).write_bytes(model.SerializeToString())
