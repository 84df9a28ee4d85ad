# Links on three public graphs that the catalog lacks. docs/benchmarks.md has the results, and says
# where to get the files, which go under data/.
datasets:
  citeseer-links:
    format: planetoid
    path: data/citeseer
    links:
      valid: data/citeseer-links/valid_pos.txt
      test: data/citeseer-links/test_pos.txt
      valid_negatives: data/citeseer-links/valid_neg.txt
      test_negatives: data/citeseer-links/test_neg.txt
  ml-latest-small:
    format: tables
    path: data/ml-latest-small
    edges: {path: ratings.csv, source: userId, target: movieId, time: timestamp}
    bipartite: true
    target_features: {path: movies.csv, id: movieId, columns: genres, multi_hot: genres}
    split: {by: time}
  bitcoin-otc:
    format: tables
    edges: {path: data/bitcoin-otc/soc-sign-bitcoinotc.csv.gz, source: 1, target: 2, time: 4}
    normalize: standard
    split: {by: time}

experiments:
  citeseer-links:
    dataset: citeseer-links
    task: links
    seeds: [0, 1, 2]
    baselines: true
    model: {name: gcn, layers: 2, hidden: 256, dropout: 0.3}
    sampler: {fanouts: -1}
    train: {epochs: 100, lr: 0.003, weight_decay: 0}

  by-time:
    task: links
    seeds: [0, 1, 2]
    baselines: true
    sampler: {fanouts: 15, batch_size: 4096}
    train: {epochs: 30, weight_decay: 0, loss: bpr, metric: recall@20}
    sweep:
      dataset: [ml-latest-small, bitcoin-otc]
    variants:
      GCN: {model.hidden: 64, model.dropout: 0.3}
      LightGCN: {model.name: lightgcn, model.embedding: 64}
