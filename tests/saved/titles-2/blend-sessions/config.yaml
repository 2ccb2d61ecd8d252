seed: 0
device: auto
mixed_precision: auto
save_every: 60
columns:
  title: null
  product_id: null
  split: null
  time: null
  session_id: null
  position: null
  user_id: null
files:
  separator: null
  header_row: null
  encoding: null
  sheet: null
  quoting: null
data:
  language: auto
  label_case: check
  split_by_time: true
  validation_share: 0.15
  test_share: 0.15
  day_first: null
  session_gap_minutes: 5
fasttext:
  autotune_seconds: null
  dimensions: 100
  epochs: null
prod2vec:
  dimensions: 100
  epochs: 5
  window: 3
  metadata: []
bert:
  learning_rate:
  - 5.0e-05
  - 0.00015
  weight_decay:
  - 0.01
  epochs: 8
  patience: 3
  batch_size: 32
  validation_rows: 3000
  checkpoint: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  max_length: 64
  frozen_layers: 0
cnn:
  learning_rate:
  - 0.001
  - 0.003
  weight_decay:
  - 0.01
  epochs: 12
  patience: 3
  batch_size: 128
  validation_rows: 3000
  vocabulary: 32768
  piece_dimensions: 256
  kernels:
  - 2
  - 3
  - 4
  - 5
  filters: 1024
  dimensions: 256
  dropout: 0.3
byol:
  pairs: null
  window: null
  batch_size: 256
  learning_rate: 0.001
  hidden: 1024
  target_decay: null
  min_spread: 0.02
export:
  precision: auto
  calibration_rows: 128
  parity_rows: 96
  max_mean_error: 0.01
  max_error: 0.15
  min_agreement: 0.99
study:
  models: null
  sizes:
  - 1000
  - 2500
  - 5000
  - 10000
  - 15000
  - 25000
  - all
  seeds: 5
