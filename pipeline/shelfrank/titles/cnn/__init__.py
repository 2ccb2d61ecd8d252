"""The Text CNN: its tokenizer, network, BYOL pretraining, ONNX export and inference."""
