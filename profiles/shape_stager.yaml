quick:
  ablations: []
  fractions: []
  other_splits: false
  challenged: 4
paper: {}
smoke:
  ablations: [no stage weights]
  challenged: 1
