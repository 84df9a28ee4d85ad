# The setting with the best validation score. Its runs are finished already.
datasets:
  timed:
    format: tables
    edges:
      path: data/edges.csv
      time: at
    features:
      path: data/people.csv
      categorical:
      - town
      multi_hot:
      - likes
      dates:
      - joined
      vectors:
      - taste
      missing: mean
    labels:
      path: data/labels.csv
      column: kind
    split:
      by: time
      train: 0.6
      valid: 0.2
      test: 0.2
    normalize: standard
experiments:
  models-best:
    dataset: timed
    seeds:
    - 0
    model:
      name: sage
      hidden: 4
      norm: batch
      residual: linear
      jumping: cat
    sampler:
      fanouts:
      - 3
      - 2
      batch_size: 20
    train:
      epochs: 4
      lr: 0.03
      device: cpu
      precision: fp32
