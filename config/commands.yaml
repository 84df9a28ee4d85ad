# The time to a result, beside a PyG script. docs/benchmarks.md has the results.
benchmarks:
  seeds:
    kind: command
    datasets: [cora]
    repeats: 20
    training:
      sampler: {fanouts: -1, batch_size: all}

  products:
    kind: command
    datasets: [products-shaped]
    start: partitions
    repeats: 1
    device: cuda
    optional: true
    training:
      model: {name: sage, hidden: 256}
      sampler: {fanouts: [15, 10, 5]}
      train: {epochs: 20, lr: 0.001, weight_decay: 0}
