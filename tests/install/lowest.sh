#!/usr/bin/env bash
# Builds hubwarp and runs a short workflow on the oldest versions that pyproject.toml allows. What
# those depend on is as new as it can be, as it would be for a user.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$checkout/.venv/bin/python" -m venv venv
PATH=$work/venv/bin:$PATH
python - "$checkout" >lowest.txt <<'END'
import re, sys, tomllib
from pathlib import Path

stated = tomllib.loads(Path(sys.argv[1], "pyproject.toml").read_text())
cmake = re.search(r"VERSION ([\d.]+)", Path(sys.argv[1], "CMakeLists.txt").read_text())[1]
for each in (*stated["project"]["dependencies"], *stated["build-system"]["requires"]):
    assert ">=" in each, f"{each} states no lower bound"
    print(each.replace(">=", "=="))
print(f"cmake=={cmake}.*")
END
pip install --quiet --no-compile --requirement lowest.txt ninja
# Without CUDA and unoptimized, it compiles in a fraction of the time.
SKBUILD_CMAKE_DEFINE=HUBWARP_CUDA=OFF pip install --quiet --no-deps --no-build-isolation \
  --config-settings cmake.build-type=None "$checkout"
pip check

python - <<'END'
import numpy as np
import pandas as pd

rng, ids = np.random.default_rng(0), np.array([f"n{each}" for each in range(300)])
pd.DataFrame(rng.choice(ids, (2000, 2)), columns=["source", "target"]).to_csv("e.csv", index=False)
nodes = pd.DataFrame({"id": ids, "a": rng.random(300), "b": rng.random(300)})
nodes.to_parquet("x.parquet")
pd.DataFrame({"id": ids, "label": np.where(nodes.a + nodes.b > 1, "yes", "no")}).to_csv("y.csv", index=False)
END
cat >short.yaml <<'END'
datasets:
  own: {format: tables, edges: e.csv, features: x.parquet, labels: y.csv}
experiments:
  short:
    dataset: own
    partition: {method: metis}
    train: {epochs: 2, ranks: 2, device: cpu}
END

quietly() { "$@" >log 2>&1 || { cat log && exit 1; }; }
quietly hubwarp --help
quietly hubwarp init --help
quietly hubwarp init --edges e.csv --features x.parquet --labels y.csv --slurm
quietly hubwarp run --configfile short.yaml --profile slurm --dry-run
quietly hubwarp run --configfile short.yaml
quietly hubwarp run --configfile short.yaml --report report.html
quietly hubwarp predict results/_runs/own-* --out predicted.csv
# ogb would ask online for its newest version.
quietly python -c 'import sys; sys.modules["outdated"] = None
import hubwarp.data.catalog.download, ogb.nodeproppred'
for file in predicted.csv report.html results/short/{summary.csv,figures/learning_curves.pdf}; do
  test -s "$file"
done
echo "lowest: built, and ran a workflow on $(xargs <lowest.txt)"
