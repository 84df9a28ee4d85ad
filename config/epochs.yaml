# Whole epochs on a GPU beside PyG and static PyTorch, on synthetic graphs. docs/benchmarks.md has
# the results.
benchmarks:
  epochs:
    kind: epoch
    datasets: [products-shaped]
    device: cuda
    training:
      model: {name: sage, hidden: 256}
      sampler: {fanouts: [15, 10, 5], batch_size: 1024}
      cache: {size: 100%}
      train: {lr: 0.001, weight_decay: 0}
      variants:
        GraphSAGE: {}
        GraphSAGE in bf16: {train.precision: bf16}
        GraphSAGE, 20% cached: {cache.size: 20%}
        GraphSAGE, none cached: {cache.policy: none}
        preaggregated: {model.preaggregate: true}
        preaggregated, 20% cached: {model.preaggregate: true, cache.size: 20%}
        GCN: {model.name: gcn}
        GIN: {model.name: gin}
        GAT: {model.name: gat, model.hidden: 64}
        layer norm: {model.norm: layer, model.residual: linear, model.head: true}
        batch norm: {model.norm: batch, model.residual: linear, model.head: true}

  full-batch:
    kind: epoch
    datasets: [arxiv-shaped]
    device: cuda
    repeats: 40
    training:
      model: {name: gcn, layers: 5, hidden: 512, norm: batch, residual: linear, head: true}
      sampler: {fanouts: -1, batch_size: all}
      cache: {size: 100%}
      train: {lr: 0.001, weight_decay: 0}
