# Whole epochs on a GPU beside PyG and static PyTorch, on a synthetic graph. docs/benchmarks.md has
# the results.
benchmarks:
  epochs:
    kind: epoch
    datasets: [products-shaped]
    device: cuda
    training:
      model: {name: sage, hidden: 256}
      sampler: {fanouts: [15, 10, 5], batch_size: 1024}
      cache: {size: 100%}
      train: {lr: 0.001, weight_decay: 0}
      variants:
        all cached: {}
        bf16: {train.precision: bf16}
        20% cached: {cache.size: 20%}
        none cached: {cache.policy: none}
        gcn: {model.name: gcn}
        gin: {model.name: gin}
        gat: {model.name: gat, model.hidden: 64}
