# For a GPU or a night: up to three small rerankers with all layers trained, each averaged over its folds.
encoders:
  deberta:
    checkpoint: mixedbread-ai/mxbai-rerank-xsmall-v1
    data_language: english
    average_folds: true
  msmarco:
    checkpoint: cross-encoder/ms-marco-MiniLM-L6-v2
    data_language: english
    average_folds: true
  minilm:
    checkpoint: cross-encoder/mmarco-mMiniLMv2-L12-H384-v1
    average_folds: true
train:
  epochs: 3
  batch_size: 32
  learning_rate: 5.0e-5
  head_learning_rate: 1.5e-4
  unrelated_share: 0.1
  class_balance: 0.5
export:
  max_error: 0.25  # any rounding moves a few of mxbai-rerank's rows by over 0.1
stack:
  learning_rate: 0.04
  leaves: 8
  min_leaf_rows: 60
  rare_class_budget: 0.002  # changes predicted_label only
  untuned_fallback: true
