# The CUDA kernels beside their peers, on synthetic graphs. docs/benchmarks.md has the results.
# It needs a GPU with about 100 GB for PyG's sake; a method that does not fit is marked as such.
datasets:
  # No communities, so the order of the rows cannot help: the kernels' worst case.
  products-unclustered: {format: synthetic, preset: products-shaped, homophily: 0}

benchmarks:
  aggregation:
    kind: aggregation
    datasets: &shaped [arxiv-shaped, products-shaped, reddit-shaped]
    widths: &widths [16, 32, 128, 256]
    device: cuda
  aggregation-unclustered:
    {kind: aggregation, datasets: [products-unclustered], widths: *widths, device: cuda}
  attention: {kind: attention, datasets: *shaped, widths: [32], heads: 4, device: cuda}
  ablation: {kind: ablation, datasets: *shaped, widths: [32, 128], device: cuda}
