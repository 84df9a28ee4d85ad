# The release ran this config and wrote results/. Every graph is synthetic.
# The precision is fp32 so that a GPU predicts within 1e-4 of the CPU.
datasets:
  blocks: {format: synthetic, nodes: 90, edges: 400, features: 6, classes: 3, signal: 2.0}
  tags: {format: npz, path: data/tags.npz}
  rare: {format: npz, path: data/rare.npz}
  weighted: {format: npz, path: data/weighted.npz, directed: true, normalize: rows}
  shop:
    format: tables
    edges: data/edges.csv
    features: {path: data/nodes.csv, categorical: [town]}
    labels: {path: data/nodes.csv, column: kind}
    normalize: standard

experiments:
  models:
    dataset: blocks
    model: &model {hidden: 8}
    sampler: &sampler {fanouts: [3, 2], batch_size: 20}
    train: &train {epochs: 4, lr: 0.03, device: cpu, precision: fp32}
    variants:
      gcn: {}
      sage: {model.name: sage}
      sage-sum: {model.name: sage, model.aggr: sum, train.storage: fp16}
      sage-max: {model.name: sage, model.aggr: max, train.class_weight: balanced}
      gin: {model.name: gin, sampler.fanouts: [3, 2, -1]}
      gat: {model.name: gat, model.heads: 2, model.output_heads: 2, model.attention_dropout: 0.2}
  # Without dropout, whose masks would be torch's and may change with its version.
  own:
    dataset: blocks
    model: {name: "own.py:Normed", hidden: 8, dropout: 0, options: {momentum: 0.5}}
    sampler: *sampler
    cache: {policy: "own.py:by_readers", size: 20%}
    train: *train
  two-ranks:
    dataset: blocks
    model: {name: sage, hidden: 8}
    sampler: {fanouts: [3, 2], batch_size: 10}
    train: {epochs: 4, lr: 0.03, device: cpu, precision: fp32, ranks: 2}
  multi-label: {dataset: tags, model: *model, sampler: *sampler, train: *train}
  thresholds: {dataset: rare, model: {name: sage, hidden: 8}, sampler: *sampler, train: *train}
  weighted: {dataset: weighted, model: *model, sampler: *sampler, train: *train}
  tables: {dataset: shop, model: {name: sage, hidden: 8}, sampler: *sampler, train: *train}
  swept:
    dataset: blocks
    seeds: [0, 1]
    model: *model
    sampler: *sampler
    train: *train
    sweep: {cache.size: [20%]}

benchmarks:
  hits:
    kind: cache
    datasets: [blocks]
    training: {sampler: *sampler}
    policies: [degree, lru]
    repeats: 2
