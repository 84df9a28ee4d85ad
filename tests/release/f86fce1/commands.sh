# The commands and flags that the release added. They write under staged/.
hubwarp import '{name: words, source: {format: npz, path: data/words.npz}}' --out staged/words
hubwarp reorder staged/words --out staged/store
hubwarp preaggregate staged/store --kind mean
hubwarp partition staged/store --parts 1 --hops 2 --out staged/parts
hubwarp train staged/store staged/parts --out staged/runs/short \
    --settings '{model: {name: sage, hidden: 4, preaggregate: true}, train: {device: cpu, epochs: 2}}'
hubwarp train staged/store staged/parts --resume-from staged/runs/short --out staged/runs/long \
    --settings '{model: {name: sage, hidden: 4, preaggregate: true}, train: {device: cpu, epochs: 4}}'
hubwarp evaluate staged/store staged/runs/long
hubwarp predict staged/runs/long --store staged/store --device cpu --out staged/scored.csv \
    --embeddings staged/hidden.parquet
hubwarp baselines '{store: staged/store, dataset: words, settings: {task: classification}}' \
    --out staged/baselines.csv
hubwarp import --out staged/orders \
    '{name: orders, task: links, source: {format: tables, edges: data/orders.csv, bipartite: true}}'
hubwarp reorder staged/orders --out staged/link-store
hubwarp partition staged/link-store --parts 1 --hops 2 --out staged/link-parts
hubwarp train staged/link-store staged/link-parts --out staged/runs/links \
    --settings '{task: links, model: {name: lightgcn}, train: {device: cpu, epochs: 2, loss: bpr}}'
hubwarp evaluate staged/link-store staged/runs/links
hubwarp predict staged/runs/links --store staged/link-store --top 3 --out staged/top.csv \
    --embeddings staged/embeddings.csv
hubwarp init staged/recommend --task links --edges data/orders.csv --source user_id \
    --target item_id --time at --bipartite --header --features data/users.csv \
    --feature-id user_id --target-features data/items.csv
hubwarp init staged/spend --task regression --edges data/edges.csv --no-bipartite \
    --labels data/labels.csv --label-id id --label-column spend --set labels.transform=log --no-trial
hubwarp clean config.yaml
