# For low latency: small rerankers, of which the run keeps the cheapest that ranks as well as the best.
encoders:
  layers6: &english
    checkpoint: cross-encoder/ms-marco-MiniLM-L6-v2
    data_language: english
    max_length: 64
    frozen_layers: 3
    average_folds: true
  layers4:
    <<: *english
    layers: 4
    frozen_layers: 2
  multilingual12: &multilingual
    checkpoint: cross-encoder/mmarco-mMiniLMv2-L12-H384-v1
    data_language: other
    max_length: 64
    frozen_layers: 9
    average_folds: true
  multilingual6:
    <<: *multilingual
    layers: 6
    frozen_layers: 3
select:
  lengths: [24, 32, 48, 64]
train:
  epochs: 1
  batch_size: 32
  learning_rate: 1.5e-4
  head_learning_rate: 1.5e-4
  unrelated_share: 0.1
  class_balance: 0.5
stack:
  learning_rate: 0.06
  leaves: 8
  min_leaf_rows: 60
  rare_class_budget: 0.002  # changes predicted_label only
  untuned_fallback: true
