#!/usr/bin/env bash
# Build the environment, get the data, and run the studies.
set -euo pipefail

# The help is here, not in cvmlib/pipeline/launch.py, so that it prints with nothing installed.
print_help() {
  cat <<'HELP'
Usage: ./run.sh [PROFILE] [OPTIONS]
       ./run.sh data | lab [ARGUMENTS] | readers [ARGUMENTS]

Run every study and print the report's path. PROFILE is quick (the default), full,
paper or smoke.

Options:
  --cohort PATH          Your table or directory; or public, phantom.
  -S, --set KEY=VALUE    Set a parameter, such as cnndf.epochs=5. Repeatable.
  --column ROLE=HEADING  Which column fills a role, such as stage=CVMI. Repeatable.
  --only STUDY...        Run these studies, and what they need.
  --force                Drop the run's cached fits and recompute everything.
  -h, --help             Print this help.

Commands:
  data     Only fetch the public data.
  lab      Open JupyterLab on the notebooks. ARGUMENTS go to JupyterLab.
  readers  Serve a reader study's reading page. ARGUMENTS go to Voila.

The first call builds .venv: about 9 GB on Linux, of which 4 GB are GPU libraries.
To leave those out, make that call as: CVM_CUDA=0 ./run.sh
HELP
}

if [[ ${1:-} != lab && ${1:-} != readers ]]; then
  for argument in "$@"; do
    if [[ $argument == -h || $argument == --help ]]; then
      print_help
      exit
    fi
  done
fi

root=$(dirname -- "$0")
"$root/scripts/environment"
exec "$root/scripts/python" -P -m cvmlib.pipeline.launch "$@"
