# A small study for a laptop: two training sizes, two seeds, one learning rate, half of BERT frozen.
study:
  sizes: [1000, 5000]
  seeds: 2
bert:
  frozen_layers: 6
  learning_rate: [2.0e-4]
  epochs: null  # at least 600 steps
  validation_rows: 1000
cnn:
  learning_rate: [2.0e-3]
