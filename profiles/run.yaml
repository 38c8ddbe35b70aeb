# Overrides of params.yaml's `run` section.
quick: {seeds: 1}
paper: {}
smoke: # for the tests: no data, no network
  cohort: phantom
  phantoms: 48
  folds: 2
  seeds: 2
