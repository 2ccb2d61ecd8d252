"""Running GPU graphs on a CPU with a GPU's rounding, and the kernels that a GPU has."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import graphs

CPU_PROVIDER = "CPUExecutionProvider"
FLOATS, INTEGERS = {"float16", "float32"}, {"int32", "int64"}
# The CUDA provider's kernels at opset 17 and the types of their first input, for the operators in
# use, from docs/OperatorKernels.md in the onnxruntime repository.
CUDA_KERNELS = {
    **dict.fromkeys(["Add", "Mul", "Cast", "Concat", "Flatten", "Gather"], FLOATS | INTEGERS),
    **dict.fromkeys(["Reshape", "Shape", "Slice", "Transpose"], FLOATS | INTEGERS),
    **dict.fromkeys(["Gemm", "MatMul", "FusedMatMul", "LayerNormalization", "Tanh"], FLOATS),
    **dict.fromkeys(["BiasGelu", "Gelu", "MultiHeadAttention", "SkipLayerNormalization"], FLOATS),
    **dict.fromkeys(["RotaryEmbedding", "Sigmoid", "Softmax"], FLOATS),
}


def build_feeds(pair_tokenizer):
    """Return every input that a graph can declare, for all sample pairs in one padded batch."""
    rows = pair_tokenizer.tokenize_pairs(graphs.build_sample_pairs()).to_lists()
    lengths = np.array([len(row) for row in rows], np.int32)
    ids = np.array([np.resize(row, pair_tokenizer.max_length) for row in rows], np.int32)
    is_padding = np.arange(pair_tokenizer.max_length) >= lengths[:, None]
    return {
        "input_ids": ids,
        "token_type_ids": pair_tokenizer.template.get_token_types(ids).astype(np.int32),
        "lengths": lengths,
        "padding": (is_padding * -10_000).astype(np.float16)[:, None, None],
    }


def run_session(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, [CPU_PROVIDER])
    return session.run(None, {value.name: feeds[value.name] for value in session.get_inputs()})


def run_node_by_node(path, feeds):
    """Return the nodes and all values. In one session, a CPU skips the rounding between nodes."""
    model = onnx.load(path)
    values = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer} | feeds
    for node in model.graph.node:
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(values[name].dtype), values[name].shape
            )
            for name in dict.fromkeys(filter(None, node.input))
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        node_model = helper.make_model(
            helper.make_graph([node], "node", inputs, outputs),
            opset_imports=model.opset_import,
            ir_version=model.ir_version,
        )
        results = run_session(node_model.SerializeToString(), values)
        values.update(zip(node.output, results, strict=True))
    return model.graph.node, values
