# Real graphs on a GPU, with only part of the features on it.
experiments:
  pubmed:
    dataset: pubmed
    sampler: {fanouts: [-1, -1]}
    cache: {size: 5%}
    train: {device: cuda}
    sweep:
      model.name: [gcn, sage]

  facebook:
    dataset: facebook
    model: {name: gcn, hidden: 64}
    sampler: {fanouts: [10, 10], global_batch_size: 1024}
    train: {epochs: 10, device: cuda}
    variants:
      one rank: {cache.size: 20%}
      two ranks: {cache.size: 20%, train.ranks: 2}
      # The probe sizes the cache, as it would on a GPU this small.
      small GPU: {train.memory_limit: 700MiB}
