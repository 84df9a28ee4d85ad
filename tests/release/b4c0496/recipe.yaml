# What make_fixtures.py has the release do, and the tests do again. Its docstring explains the keys.
configs: [config.yaml]
only_planned: [every_key.yaml]
targets: [train, results/benchmarks/hits.csv]
interrupted: sage
questions:
  new_graph: [tables, --edges=data/new_edges.csv, --features=data/new_nodes.csv]
upgrades:
  "fanouts=[2], shuffle=False": "fanouts=[2], shuffle=False, estimate_sums=False"
unused:
  - results/.stamps
  - results/_stages/import/[!s]*
  - results/own
  - results/two-ranks
  - results/multi-label
  - results/thresholds
  - results/weighted
  - results/tables
