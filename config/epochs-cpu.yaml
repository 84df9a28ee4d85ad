# Whole epochs on the CPU beside PyG, on a synthetic graph. docs/benchmarks.md has the results.
benchmarks:
  epochs-cpu:
    kind: epoch
    datasets: [arxiv-shaped]
    device: cpu
    training:
      model: {name: sage, hidden: 256}
      sampler: {fanouts: [15, 10, 5], batch_size: 1024}
      train: {lr: 0.001, weight_decay: 0}
