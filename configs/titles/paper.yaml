# The protocol of the Mercado Libre paper: its eight models, for Spanish titles. Use a GPU.
study:
  models: [bow, fasttext, fasttext-embeddings, prod2vec, byol-linear, byol, bert, cnn]
fasttext:
  autotune_seconds: 300
bert:
  checkpoint: dccuchile/bert-base-spanish-wwm-cased
  learning_rate: [2.0e-5, 5.0e-5]
  weight_decay: [0.0, 0.01]
  epochs: 20
  patience: 5
cnn:
  piece_dimensions: 256
  kernels: [2, 3, 4, 5]
  filters: 1024
  dropout: 0.3
  token_dropout: 0
  learning_rate: [3.0e-4, 1.0e-3, 3.0e-3]
  weight_decay: [0.0, 0.01]
  epochs: 30
  patience: 5
byol:
  batch_size: 1024
  target_decay: 0.996
  objective: original
  self_pair_fraction: 0
  token_dropout: 0
  learning_rate: 1.0e-3
  hidden: 1024
