# Evaluation of a graph whose layers do not fit on the GPU: a synthetic one, a tenth of the size of
# ogbn-papers100M. docs/benchmarks.md has the results.
datasets:
  papers-tenth:
    format: synthetic
    preset: papers100M-shaped
    nodes: 11105996

experiments:
  evaluation:
    dataset: papers-tenth
    model: {name: sage, hidden: 256}
    sampler: {fanouts: [15, 10, 5]}
    train: {epochs: 3, lr: 0.001, weight_decay: 0, memory_limit: 8GiB, device: cuda}
    variants:
      exact: {}
      sampled: {evaluate.fanouts: [15, 10, 5], evaluate.nodes: labelled}
