# The settings of entries on OGB's leaderboards. These runs have not been made, and hubwarp's models
# differ from the entries' in places: see docs/catalog.md.
experiments:
  arxiv:
    dataset: ogbn-arxiv
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    model: {layers: 3, hidden: 256, norm: batch, dropout: 0.5}
    sampler: {fanouts: -1, batch_size: all}
    train: {epochs: 500, lr: 0.01, weight_decay: 0}
    sweep:
      model.name: [gcn, sage]

  products-sage:
    dataset: ogbn-products
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    model: {name: sage, hidden: 256, dropout: 0.5}
    sampler: {fanouts: [15, 10, 5], batch_size: 1024}
    train: {epochs: 20, lr: 0.003, weight_decay: 0}

  products-gat:
    dataset: ogbn-products
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    model:
      name: gat
      hidden: 128
      heads: 4
      output_heads: 4
      residual: linear
      activation: elu
      dropout: 0.5
    sampler: {fanouts: [10, 10, 5], batch_size: 512}
    train: {epochs: 100, lr: 0.001, weight_decay: 0, eval_every: 10}

  papers100M:
    dataset: ogbn-papers100M
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    model:
      name: sage
      hidden: 1024
      norm: batch
      residual: identity
      activation: leaky_relu
      jumping: cat
      input_dropout: 0.1
      dropout: 0.1
    sampler: {fanouts: [12, 12, 12], batch_size: 1024}
    train: {epochs: 25, lr: 0.001, weight_decay: 0, schedule: cosine, storage: fp16}
    # Exact evaluation of all nodes would keep 910 GB of hidden layers.
    evaluate: {fanouts: [20, 20, 20], nodes: labelled}
