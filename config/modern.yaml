# Normed, residual models on public graphs. docs/benchmarks.md has the scores.
experiments:
  minesweeper: &minesweeper
    dataset: minesweeper
    seeds: [0, 1, 2]
    model:
      {name: gcn, layers: 12, hidden: 64, norm: batch, residual: linear, head: true, dropout: 0.2}
    sampler: &full-batch {fanouts: -1, batch_size: all}
    train: {epochs: 1000, lr: 0.01, weight_decay: 0, eval_every: 5}
  minesweeper-folds: {<<: *minesweeper, seeds: [0], folds: all}

  tolokers: &tolokers
    dataset: tolokers
    seeds: [0, 1, 2]
    model: &gcn
      {name: gcn, layers: 3, hidden: 128, norm: layer, residual: linear, head: true, dropout: 0.3}
    sampler: *full-batch
    train: &train {epochs: 300, lr: 0.003, weight_decay: 0, eval_every: 5}
  tolokers-folds: {<<: *tolokers, seeds: [0], folds: all}
  tolokers-sampled:
    <<: *tolokers
    sampler: {fanouts: 15, batch_size: 512}
    train: {<<: *train, epochs: 100, ranks: 2}

  facebook:
    dataset: facebook
    seeds: [0, 1, 2]
    model: {<<: *gcn, name: sage}
    sampler: *full-batch
    train: *train

  preaggregate:
    seeds: [0, 1, 2]
    model: {<<: *gcn, name: sage}
    sampler: {fanouts: [15, 10, 5]}
    train: {<<: *train, epochs: 60, eval_every: 1}
    sweep: {dataset: [facebook, tolokers], model.preaggregate: [false, true]}
