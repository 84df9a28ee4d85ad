# The traffic of Wikipedia's pages on chameleons. docs/benchmarks.md has the score.
experiments:
  wiki-chameleon:
    dataset: wiki-chameleon
    task: regression
    seeds: [0, 1, 2]
    model: {layers: 3, hidden: 128, norm: layer, residual: linear, head: true, dropout: 0.3}
    sampler: {fanouts: -1, batch_size: all}
    train: {epochs: 300, lr: 0.003, weight_decay: 0}
    sweep:
      model.name: [sage, gcn]
