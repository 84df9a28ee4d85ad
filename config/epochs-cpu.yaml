# Whole epochs on the CPU beside PyG and DGL, on a synthetic graph. docs/benchmarks.md has the
# results, and says how to make the peers' environments. A peer without one is left out.
benchmarks:
  epochs-cpu:
    kind: epoch
    datasets: [arxiv-shaped]
    device: cpu
    peers: {dgl: resources/envs/dgl/bin/python, pyg: resources/envs/pyg/bin/python}
    training:
      model: {name: sage, hidden: 256}
      sampler: {fanouts: [15, 10, 5], batch_size: 1024}
      train: {lr: 0.001, weight_decay: 0}
