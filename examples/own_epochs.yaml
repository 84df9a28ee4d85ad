# The example models beside built-in ones with the same norms. docs/benchmarks.md has the results.
# From the checkout, on a GPU: snakemake --cores all --configfile examples/own_epochs.yaml
benchmarks:
  own-epochs:
    kind: epoch
    datasets: [products-shaped]
    device: cuda
    training:
      model: {name: sage, hidden: 256}
      sampler: {fanouts: [15, 10, 5], batch_size: 1024}
      cache: {size: 100%}
      train: {lr: 0.001, weight_decay: 0}
      variants:
        built in, layer norm: {model.norm: layer, model.residual: identity}
        Residual: {model.name: "examples/own_model.py:Residual"}
        built in, batch norm: {model.norm: batch, model.residual: identity}
        Normed: {model.name: "examples/own_model.py:Normed"}
