# Whole epochs on a synthetic graph of events, beside PyG and static PyTorch under the same rule.
datasets:
  products-timed: {format: synthetic, preset: products-shaped, timed: true}

benchmarks:
  event-epochs:
    kind: epoch
    datasets: [products-timed]
    device: cuda
    training:
      model: {name: sage, hidden: 256}
      sampler: {fanouts: [15, 10, 5], batch_size: 1024, strategy: latest}
      cache: {size: 100%}
      train: {lr: 0.001, weight_decay: 0}
      variants:
        GraphSAGE: {}
        GraphSAGE, 20% cached: {cache.size: 20%}
    repeats: 10
