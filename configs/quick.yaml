# For a laptop and real data: one small reranker, its folds averaged into one model.
encoders:
  minilm:
    checkpoint: auto
    max_length: auto
    frozen_layers: 9  # of 12; a six-layer `auto` checkpoint gets 3
    average_folds: true
train:
  epochs: 1
  batch_size: 32
  learning_rate: 1.5e-4
  head_learning_rate: 1.5e-4
  unrelated_share: 0.1
  class_balance: 0.5
export:
  max_error: 0.25  # any rounding moves a few of mxbai-rerank's rows by over 0.1
stack:
  learning_rate: 0.06
  leaves: 8
  min_leaf_rows: 60
  rare_class_budget: 0.002  # changes predicted_label only
  untuned_fallback: true
