# Links on a public graph that the catalog lacks. docs/benchmarks.md has the results, and says
# whose files these are. They go under data/.
datasets:
  citeseer-links:
    format: planetoid
    path: data/citeseer
    links:
      valid: data/citeseer-links/valid_pos.txt
      test: data/citeseer-links/test_pos.txt
      valid_negatives: data/citeseer-links/valid_neg.txt
      test_negatives: data/citeseer-links/test_neg.txt

experiments:
  citeseer-links:
    dataset: citeseer-links
    task: links
    seeds: [0, 1, 2]
    baselines: true
    model: {name: gcn, layers: 2, hidden: 256, dropout: 0.3}
    sampler: {fanouts: -1}
    train: {epochs: 100, lr: 0.003, weight_decay: 0}
