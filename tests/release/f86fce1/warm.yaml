# A warm start from a run of config.yaml. A run's folder is named only once that config has run.
experiments:
  warm:
    dataset: timed
    model: {name: gatv2, hidden: 4, heads: 2, embedding: 3}
    sampler: {fanouts: [3, 2], batch_size: 20}
    train:
      init_from: results/_runs/timed-gatv2-seed0-605cd5412d5d
      epochs: 2
      device: cpu
      precision: fp32
