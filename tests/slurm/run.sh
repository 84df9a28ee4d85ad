#!/usr/bin/env bash
# Runs test_slurm.py with a real Slurm, as root on Debian or Ubuntu. The daemons get a network of
# their own with only loopback, and mounts of their own.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [ "$(id -u)" != 0 ] || ! unshare --net --mount true 2>/dev/null; then
  echo "skipped: the Slurm test needs root, and the right to make namespaces"
  exit 0
fi
if ! hash slurmctld slurmd sbatch munged ip 2>/dev/null; then
  apt-get update
  DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
    slurmctld slurmd slurm-client munge iproute2
fi
# With 127.0.0.1 alone, Slurm resolves no address.
HUBWARP_TEST_SLURM=1 exec unshare --net --mount sh -ec '
  ip link set lo up
  ip address add 127.0.0.2/8 dev lo
  exec .venv/bin/pytest tests/slurm "$@"' sh "$@"
