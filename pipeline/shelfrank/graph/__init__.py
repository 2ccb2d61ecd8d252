"""The ONNX graph builder and int8 quantization."""
