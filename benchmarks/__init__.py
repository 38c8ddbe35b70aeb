"""Our speed beside plain baselines: `./run.sh data`, then `scripts/python -m benchmarks`."""
