# What make_fixtures.py has the release do, and the tests do again. Its docstring explains the keys.
configs: [config.yaml, warm.yaml]
targets: [train]
interrupted: embedded
exports: [regression, links]
drawn_negatives: [links-structural, links-structural-embedded, links-directed]
outdated_metric: [links-lightgcn]
corrected: [links-structural, links-structural-embedded, links-directed, links-lightgcn]
renamed: [timed, follows]
config_upgrades:
  "      sums: {model.name: sage, model.preaggregate: true}\n": ""
questions:
  sparse: [sparse]
  sums: [sums]
  own: [own]
  new_graph: [timed, --edges=data/new_edges.csv, --features=data/new_people.csv]
  attached: [regression, --attach, --edges=data/joining_edges.csv, --features=data/new_people.csv]
  new_bipartite_graph:
    - bipartite
    - --edges=data/orders.csv
    - --features=data/users.csv
    - --target-features=data/items.csv
  links: [links, --pairs=data/pairs.csv]
  links_embedded: [links-embedded, --pairs=data/pairs.csv]
  links_structural: [links-structural, --pairs=data/pairs.csv]
  links_structural_embedded: [links-structural-embedded, --pairs=data/pairs.csv]
  links_directed: [links-directed, --pairs=data/pairs.csv]
  links_bipartite: [links-bipartite, --pairs=data/baskets.csv]
  links_lightgcn: [links-lightgcn, --pairs=data/baskets.csv]
  links_on_all_edges: [links-structural, --edges=data/edges.csv, --pairs=data/pairs.csv]
unused:  # One experiment with all its tables is enough.
  - results/[!m._]*/diagnostics
  - results/[!m._]*/scores.*
