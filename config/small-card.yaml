# 10 GB of synthetic features on a GPU that may use 5 GiB. docs/benchmarks.md has the results.
datasets:
  products-wide: {format: synthetic, preset: products-shaped, features: 1024}

experiments:
  small-card:
    dataset: products-wide
    model: {name: sage, hidden: 256}
    sampler: {fanouts: [15, 10, 5], batch_size: 1024}
    cache: {size: auto}
    train: {epochs: 3, eval_every: 2, lr: 0.001, device: cuda, memory_limit: 5GiB}
