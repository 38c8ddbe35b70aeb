#!/usr/bin/env bash
# Build the environment, then lint, types and tests. Arguments go to pytest.
set -euo pipefail
CDPATH='' cd -- "$(dirname -- "$0")"
scripts/environment
scripts/python -m ruff check .
scripts/python -m ruff format --check .
scripts/python -m mypy
.venv/bin/lint-imports --no-cache --no-logo
export OMP_NUM_THREADS=1 # the two workers share the cores
exec scripts/python -m pytest --numprocesses 2 --dist loadgroup "$@"
