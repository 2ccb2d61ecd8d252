"""From a checkpoint to a fused ONNX graph that has passed the parity gate."""
