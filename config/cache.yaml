# Hit rates of every cache policy, replayed on public graphs. docs/benchmarks.md has the results.
benchmarks:
  cache:
    kind: cache
    datasets: [facebook, tolokers, minesweeper]
    sizes: [5%, 10%, 20%]
    repeats: 10
    training:
      sampler: {fanouts: [10, 5], batch_size: 128}
      sweep: {train.ranks: [1, 4]}
