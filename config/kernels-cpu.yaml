# The CPU kernels beside torch's CSR product. docs/benchmarks.md has the results.
benchmarks:
  aggregation-cpu:
    {kind: aggregation, datasets: [arxiv-shaped], widths: [32, 128], device: cpu}
