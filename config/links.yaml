# Recommendations on a public graph, and the speed of training on links. docs/benchmarks.md has
# the results.
experiments:
  lastfm:
    dataset: lastfm
    task: links
    seeds: [0, 1, 2]
    baselines: true
    model: {name: lightgcn, layers: 3, embedding: 64}
    sampler: {fanouts: -1, batch_size: 8192}
    train: {epochs: 200, lr: 0.01, loss: bpr, eval_every: 10}

benchmarks:
  link-epochs:
    kind: epoch
    datasets: [products-shaped]
    device: cuda
    optional: true
    training:
      task: links
      model: {name: sage, hidden: 256}
      sampler: {fanouts: [15, 10], batch_size: 1024, steps: 200}
      train: {lr: 0.001, weight_decay: 0}
      sweep:
        cache.size: [100%, 20%]
