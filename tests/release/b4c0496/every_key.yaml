# Every key of the release's config. It is only planned, together with config.yaml.
mirror: data/mirror

datasets:
  drawn:
    format: synthetic
    preset: arxiv-shaped
    nodes: 300
    edges: 2000
    skew: 0.5
    communities: 6
    homophily: 0.7
    classes: 3
    features: 12
    signal: 1.5
    seed: 4
    directed: true
    normalize: rows
    split: {train: 0.5, valid: 0.2, test: 0.1, seed: 3}
  folded: {format: npz, path: data/rare.npz, fold: 1}
  described:
    format: tables
    path: data
    first_id: 1
    edges:
      path: edges.csv
      source: source
      target: 2
      weight: false
      header: true
      delimiter: ","
      decimal: "."
      encoding: cp1251
    features: {path: nodes.csv, id: id, columns: [age, town], categorical: town, header: true}
    labels: {path: nodes.csv, id: 1, column: kind, positive: gold, missing: [trial]}
    split: {path: nodes.csv, id: id, column: kind, delimiter: ","}
  listed:
    format: tables
    edges: data/edges.csv
    labels: {path: data/nodes.csv, column: kind, separator: ";"}
    split: {train: 0.4, valid: 0.3, test: 0.3, seed: 1}
  archived: {format: ogb, path: data/mirror/ogbn-arxiv/arxiv.zip}
  pickled: {format: planetoid, path: data/planetoid}

experiments:
  defaults: {dataset: drawn}
  spelt-out:
    dataset: drawn
    seeds: [0]
    model: {name: gcn, hidden: 16, dropout: 0.5}
    sampler: {fanouts: [10, 10], batch_size: 1024, shuffle: local, device: auto, workers: 0}
    partition: {method: auto}
    cache: {policy: degree, size: auto, shared: false}
    kernel: {assignment: auto}
    train:
      epochs: 200
      lr: 0.01
      weight_decay: 5e-4
      eval_every: 1
      patience: null
      metric: auto
      class_weight: none
      ranks: 1
      hosts: 1
      device: auto
      precision: tf32
      memory_limit: null
      storage: fp32
      capture: true
      time_phases: false
  changed:
    dataset: drawn
    seeds: [3, 5]
    model: {name: gat, hidden: 4, dropout: 0.1, heads: 2, output_heads: 3, attention_dropout: 0.3}
    sampler:
      fanouts: [5, -1, 2]
      global_batch_size: 64
      shuffle: global
      device: cpu
      workers: 2
      threads: 3
    partition: {method: metis}
    cache: {policy: vip, size: 4GiB, shared: true}
    kernel: {assignment: software}
    train:
      epochs: 7
      lr: 1e-3
      weight_decay: 0
      eval_every: 2
      patience: 4
      metric: macro_f1
      class_weight: balanced
      ranks: 4
      hosts: 2
      device: cpu
      precision: bf16
      memory_limit: 8GiB
      storage: bf16
      capture: false
      time_phases: true
    sweep: {cache.size: [5%, 20%], train.ranks: [2, 4]}
  choices:
    dataset: drawn
    train: {ranks: 2}
    variants:
      base: {}
      a: {partition.method: pagraph, cache.policy: presample, train.metric: accuracy}
      b: {partition.method: stream, cache.policy: random, train.metric: roc_auc}
      c: {partition.method: hash, cache.policy: none, train.metric: average_precision}
      d: {model.name: sage, model.aggr: max, kernel.assignment: hardware}
      e: {model.name: gin, kernel.assignment: paper, train.storage: fp16}
  own-code:
    dataset: drawn
    model: {name: "own.py:Normed"}
    partition: {method: "own.py:by_degree"}
    cache: {policy: "own.py:by_readers"}
    train: {ranks: 2}
    sweep: {model.options.momentum: [0.1, 0.2]}
  sources:
    dataset: drawn
    sweep:
      dataset: [folded, described, listed, archived, pickled]
  catalog:
    dataset: cora
    sweep:
      dataset:
        - cora
        - citeseer
        - pubmed
        - cora-npz
        - facebook
        - tolokers
        - minesweeper
        - slashdot
        - ogbn-arxiv
        - ogbn-products
        - ogbn-papers100M
        - ogbn-proteins
        - arxiv-shaped
        - products-shaped
        - reddit-shaped

figures:
  hit-rates: {experiments: [changed], x: cache.size, y: cache_hit_rate, hue: train.ranks}

benchmarks:
  aggregation: {kind: aggregation, datasets: [drawn], widths: [8, 16], repeats: 3, device: cpu}
  attention: {kind: attention, datasets: [drawn], heads: 2}
  ablation: {kind: ablation, datasets: [drawn], optional: true}
  assignment: {kind: assignment, datasets: [drawn], optional: true}
  memory: {kind: memory, datasets: [drawn], optional: true, training: {train: {memory_limit: 1GiB}}}
  epoch: {kind: epoch, datasets: [drawn], training: {variants: {sage: {model.name: sage}}}}
  phases: {kind: phases, datasets: [drawn]}
  convergence: {kind: convergence, datasets: [drawn], training: {train: {epochs: 3}}}
  partition: {kind: partition, datasets: [drawn], training: {sweep: {train.ranks: [2, 4]}}}
  cache:
    kind: cache
    datasets: [drawn, cora]
    sizes: [1%, 1MiB]
    policies: [degree, presample, vip, random, fifo, lru, optimal]
    train_share: 0.1
