# The release ran this config and then warm.yaml, and wrote results/. Every graph is synthetic.
# The precision is fp32 so that a GPU predicts within 1e-4 of the CPU.
datasets:
  timed:
    format: tables
    edges: &timed_edges {path: data/edges.csv, time: at}
    features: &people
      path: data/people.csv
      categorical: [town]
      multi_hot: [likes]
      dates: [joined]
      vectors: [taste]
      missing: mean
    labels: {path: data/labels.csv, column: kind}
    split: {by: time, train: 0.6, valid: 0.2, test: 0.2}
    normalize: standard
  spend:
    format: tables
    edges: data/edges.csv
    features: *people
    labels: {path: data/labels.csv, column: [spend, visits], transform: log}
    normalize: standard
    dtype: fp16
  words: {format: npz, path: data/words.npz, normalize: rows}
  shop:
    format: tables
    edges: &orders {path: data/orders.csv, source: user_id, target: item_id}
    bipartite: true
    features: data/users.csv
    target_features: {path: data/items.csv, multi_hot: [genres]}
    labels: {path: data/churn.csv, column: churned}
    normalize: standard
  friends:
    format: tables
    edges: data/edges.csv
    features: *people
    normalize: standard
    links:
      valid: data/valid.csv
      test: data/test.csv
      valid_negatives: data/valid_negatives.csv
      test_negatives: data/test_negatives.csv
  bare: {format: tables, edges: data/edges.csv}
  follows:
    format: tables
    edges: *timed_edges
    directed: true
    split: {by: time, train: 0.8, valid: 0.1, test: 0.1}
  orders: {format: tables, edges: *orders, bipartite: true}

experiments:
  models:
    dataset: timed
    model: &model {hidden: 4}
    sampler: &sampler {fanouts: [3, 2], batch_size: 20}
    train: &train {epochs: 4, lr: 0.03, device: cpu, precision: fp32}
    baselines: true
    variants:
      timed: {model.name: sage, model.norm: batch, model.residual: linear, model.jumping: cat}
      embedded: {model.name: gatv2, model.heads: 2, model.embedding: 3, train.checkpoint_seconds: 0}
      sums: {model.name: sage, model.preaggregate: true}
  # Without dropout, whose masks would be torch's and may change with its version.
  own:
    dataset: timed
    model: {name: "own.py:Gated", hidden: 4, dropout: 0, options: {slope: 0.2}}
    sampler: *sampler
    train: *train
  regression:
    dataset: spend
    task: regression
    model: {name: transformer, hidden: 2, heads: 2, encoder: true, head: true, norm: layer}
    sampler: *sampler
    train: {epochs: 4, lr: 0.03, device: cpu, precision: fp32, loss: huber, optimizer: adamw}
  sparse: {dataset: words, model: *model, sampler: *sampler, train: *train}
  sparse-sums:
    dataset: words
    model: {hidden: 4, preaggregate: true}
    sampler: *sampler
    train: *train
  bipartite: {dataset: shop, model: {name: sage, hidden: 4}, sampler: *sampler, train: *train}
  links:
    dataset: friends
    task: links
    model: {name: sage, hidden: 4}
    sampler: &link_sampler {fanouts: [3, 2], batch_size: 64, negatives: 2}
    train: *train
  links-embedded:
    dataset: friends
    task: links
    model: &embedded {hidden: 4, embedding: 3}
    sampler: *link_sampler
    train: {epochs: 4, lr: 0.03, device: cpu, precision: fp32, metric: hits@3}
  links-structural: {dataset: bare, task: links, model: *model, sampler: *link_sampler, train: *train}
  links-structural-embedded:
    dataset: bare
    task: links
    model: *embedded
    sampler: *link_sampler
    train: *train
  links-directed:
    dataset: follows
    task: links
    model: {name: sage, hidden: 4, decoder: mlp}
    sampler: *link_sampler
    train: {epochs: 4, lr: 0.03, device: cpu, precision: fp32, metric: mrr}
    evaluate: {negatives: 10}
  links-bipartite:
    dataset: shop
    task: links
    model: {name: sage, hidden: 4}
    sampler: *link_sampler
    train: {epochs: 4, lr: 0.03, device: cpu, precision: fp32, metric: ndcg@5}
  links-lightgcn:
    dataset: orders
    task: links
    model: {name: lightgcn, hidden: 4}
    sampler: *link_sampler
    train: {epochs: 4, lr: 0.03, device: cpu, precision: fp32, loss: bpr}
