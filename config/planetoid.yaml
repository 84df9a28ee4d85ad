# Accuracy on real graphs. docs/benchmarks.md has the scores beside PyG's.
experiments:
  # Whole neighbourhoods, and one batch an epoch: the same as full-batch training.
  planetoid:
    seeds: [0, 1, 2]
    sampler: {fanouts: [-1, -1]}
    sweep:
      dataset: [cora, citeseer, pubmed]
      model.name: [gcn, sage]

  planetoid-gat:
    seeds: [0, 1, 2]
    model: {name: gat, hidden: 8, heads: 8, dropout: 0.6, attention_dropout: 0.6}
    sampler: {fanouts: [-1, -1]}
    train: {lr: 0.005}
    sweep:
      dataset: [cora, citeseer, pubmed]

  facebook:
    dataset: facebook
    model: {name: gcn, hidden: 64}
    sampler: {fanouts: [10, 10], global_batch_size: 1024}
    cache: {size: 20%}
    train: {epochs: 10}
    sweep:
      train.ranks: [1, 2]
