# TLPGNN's studies. docs/benchmarks.md sets each beside the paper's claim. To run them on your own
# graph, describe it under `datasets` and name it in the lists. PyG needs a GPU of about 70 GB here;
# a method that does not fit is marked as such.
datasets:
  n100k-d8: {<<: &plain {format: synthetic, features: 1}, nodes: 100000, edges: 400000}
  n100k-d24: {<<: *plain, nodes: 100000, edges: 1200000}
  n100k-d64: {<<: *plain, nodes: 100000, edges: 3200000}
  n400k-d8: {<<: *plain, nodes: 400000, edges: 1600000}
  n400k-d24: {<<: *plain, nodes: 400000, edges: 4800000}
  n400k-d64: {<<: *plain, nodes: 400000, edges: 12800000}
  n1600k-d8: {<<: *plain, nodes: 1600000, edges: 6400000}
  n1600k-d24: {<<: *plain, nodes: 1600000, edges: 19200000}
  n1600k-d64: {<<: *plain, nodes: 1600000, edges: 51200000}

benchmarks:
  # The designs, each model's ladder, and GAT's fusion: three figures.
  ladder:
    <<: &gpu {device: cuda, optional: true}
    kind: ablation
    datasets: [slashdot, arxiv-shaped, products-shaped, reddit-shaped]
    repeats: 9
  assignment:
    <<: *gpu
    kind: assignment
    datasets:
      [n100k-d8, n100k-d24, n100k-d64, n400k-d8, n400k-d24, n400k-d64, n1600k-d8, n1600k-d24, n1600k-d64]
  aggregation:
    <<: *gpu
    kind: aggregation
    datasets: &shaped [arxiv-shaped, products-shaped, reddit-shaped]
    widths: [16, 32, 128, 256]
  attention: {<<: *gpu, kind: attention, datasets: *shaped}
  aggregation-cpu: {kind: aggregation, datasets: [arxiv-shaped], widths: [32, 128], device: cpu}
