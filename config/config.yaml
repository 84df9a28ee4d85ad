# The demo: a small synthetic graph through every stage, on 2 ranks. It needs no network or GPU.
# config/README.md describes every key.
datasets:
  synthetic-demo:
    format: synthetic
    nodes: 20000
    edges: 200000
    features: 64
    classes: 8

experiments:
  demo:
    dataset: synthetic-demo
    seeds: [0, 1]
    model: {name: sage, hidden: 64}
    sampler: {fanouts: [10, 5], batch_size: 256}
    train: {epochs: 5, ranks: 2}
    sweep:
      cache.size: [20%, auto]
