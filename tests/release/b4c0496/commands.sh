# The release's commands, with their flags. They write under staged/.
hubwarp download ogbn-arxiv arxiv.zip --mirror data/mirror --out staged/arxiv.zip
hubwarp --log staged/import.log import \
    '{name: rare, source: {format: npz, path: data/rare.npz, fold: 1}}' --out staged/imported
hubwarp reorder staged/imported --out staged/store
hubwarp partition staged/store --parts 3 --hops 2 --method own.py:by_degree --out staged/thirds
hubwarp partition staged/store --parts 1 --hops 2 --out staged/parts
hubwarp probe staged/store staged/parts --out staged/probe \
    --settings '{model: {name: "own.py:Skipping"}, train: {device: cpu}}'
hubwarp train staged/store staged/parts --probe staged/probe --seed 7 --out staged/runs/one \
    --settings '{model: {name: "own.py:Skipping"}, train: {device: cpu, epochs: 3}}'
hubwarp evaluate staged/store staged/runs/one
hubwarp predict staged/runs/one --store staged/store --device cpu --out staged/scored.csv \
    --embeddings staged/hidden.csv
hubwarp predict staged/runs/one --dataset '{format: npz, path: data/rare.npz}' \
    --out staged/rescored.csv
hubwarp summarize '{experiment: e, variant: v, dataset: rare, seed: 7, run_dir: staged/runs/one}' \
    --out staged/e
hubwarp list-runs staged/runs --out staged/runs.csv
hubwarp plot staged/e
hubwarp figure staged/e/summary.csv --x seed --y test_score --hue variant --out staged/score
hubwarp benchmark staged/store --out staged/aggregation.csv \
    --settings '{kind: aggregation, widths: [4], repeats: 1, device: cpu}'
hubwarp benchmark staged/store --out staged/attention.csv \
    --settings '{kind: attention, widths: [4], heads: 2, repeats: 1, device: cpu}'
hubwarp benchmark staged/store --out staged/epoch.csv \
    --settings '{kind: epoch, repeats: 1, device: cpu}'
hubwarp benchmark staged/store --out staged/phases.csv \
    --settings '{kind: phases, repeats: 1, device: cpu}'
hubwarp benchmark staged/store --out staged/convergence.csv \
    --settings '{kind: convergence, repeats: 1, device: cpu, training: {train: {epochs: 2}}}'
hubwarp benchmark staged/store --out staged/cache.csv \
    --settings '{kind: cache, repeats: 1, sizes: [10%]}'
hubwarp benchmark staged/store --out staged/partition.csv \
    --settings '{kind: partition, repeats: 1, training: {train: {ranks: 2}}}'
hubwarp plot-benchmarks staged/convergence.csv --prefix old- --out staged/figures
hubwarp init staged/project --edges data/edges.csv --features data/nodes.csv \
    --labels data/nodes.csv --label-column kind --directed \
    --slurm --account lab --queue cpus --gpu-queue gpus --gpu-type h100
