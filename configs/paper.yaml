# Team Uni's recipe for KDD Cup 2022. It needs a GPU; docs/paper.md lists the differences.
device: cuda
data:
  source: esci
  folds: 4
encoders:
  infoxlm:
    checkpoint: microsoft/infoxlm-large
  deberta:
    checkpoint: microsoft/deberta-v3-large
    locales: [us]
train:
  epochs: 2
  batch_size: 16  # R-Drop runs two passes per pair
  accumulation: 4  # 64 pairs per optimizer step, for any process count
  learning_rate: 1.0e-5
  head_learning_rate: 1.0e-4
  fgm: true
  rdrop: true
  hard_samples: true
export:
  precision: fp16
  parity_rows: 512
stack:
  learning_rate: 0.05
  max_rounds: 2000
  max_rows: 5000000  # above the full ESCI set's row count, so nothing is sampled
  leaves: 63
  min_leaf_rows: 200
