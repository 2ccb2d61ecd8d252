"""Linear layers as graph nodes, in floating point or int8."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shelfrank.graph.builder import GraphBuilder
from shelfrank.graph.quantization import ActivationRange, compute_input_quantizer, quantize_weight


def add_linear_layers(
    builder: GraphBuilder,
    value: str,
    weights: Sequence[np.ndarray],
    biases: Sequence[np.ndarray] | None,
    output_scales: Sequence[float],
    dtype: Any,
    input_range: ActivationRange | None,
) -> list[str]:
    """Return `(value @ weight + bias) * output_scale` for each layer.

    `value` is [batch, length, inputs] and each weight is [inputs, outputs]. With an `input_range`
    the products are computed in int8, and otherwise in `dtype`.
    """
    add_node, add_constant = builder.add_node, builder.add_constant
    scaled_weights = [weight * scale for weight, scale in zip(weights, output_scales, strict=True)]
    bias_names = [""] * len(weights)
    if biases is not None:
        scaled_biases = (bias * scale for bias, scale in zip(biases, output_scales, strict=True))
        bias_names = [add_constant(bias, dtype) for bias in scaled_biases]
    outputs = []
    if input_range is None:
        for weight, bias in zip(scaled_weights, bias_names, strict=True):
            product = add_node("MatMul", value, add_constant(weight, dtype))
            outputs.append(add_node("Add", product, bias) if bias else product)
        return outputs

    quantizer = compute_input_quantizer(input_range, np.hstack(weights))
    input_scale = add_constant(quantizer.scale, np.float32)
    zero_point = add_constant(quantizer.zero_point, np.uint8)
    smoothed = add_node("Mul", value, add_constant(quantizer.channel_factors, np.float32))
    quantized = add_node("QuantizeLinear", smoothed, input_scale, zero_point)
    for weight, bias in zip(scaled_weights, bias_names, strict=True):
        integers, weight_scales = quantize_weight(weight / quantizer.channel_factors[:, None])
        inputs = [quantized, add_constant(integers), input_scale]
        inputs += [add_constant(weight_scales, np.float32), zero_point, "", bias]
        outputs.append(add_node("MatMulIntegerToFloat", *inputs))
    return outputs
