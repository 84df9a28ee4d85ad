# The CPU kernels beside torch's CSR product, DGL and PyG. docs/benchmarks.md has the results, and
# says how to make the peers' environments. A peer without one is left out.
benchmarks:
  aggregation-cpu:
    kind: aggregation
    datasets: [arxiv-shaped]
    widths: [32, 128]
    device: cpu
    peers: {dgl: resources/envs/dgl/bin/python, pyg: resources/envs/pyg/bin/python}
