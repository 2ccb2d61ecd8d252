"""The pipeline's stages: each is a function from earlier stages' results to its own."""
