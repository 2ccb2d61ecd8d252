# Runs every stage on the bundled synthetic data. Its scores do not measure quality.
data:
  source: demo
  folds: 3
encoders:
  minilm:
    checkpoint: cross-encoder/mmarco-mMiniLMv2-L12-H384-v1
    frozen_layers: 9
train:
  epochs: 3
  batch_size: 16
  learning_rate: 2.0e-4
  head_learning_rate: 5.0e-4
export:
  calibration_rows: 64
  parity_rows: 48
stack:
  min_leaf_rows: 20
