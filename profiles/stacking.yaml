# Each profile's changes to the stacking section of params.yaml.
quick:
  search: null
  shuffles: 5
  fractions: []
  ablations: []

paper:
  search:
    folds: 5
    population: 20
    generations: 10
    spaces:
      extra trees: {min_samples_leaf: [1, 5, 25, 50], max_features: [1, 2, 4]}
      MLP:
        hidden_layer_sizes: [[8], [32], [100], [16, 16], [64, 64]]
        activation: [relu, tanh, logistic]
        alpha: [0.00001, 0.0001, 0.001, 0.01, 0.1]
        learning_rate_init: [0.001, 0.003, 0.01, 0.03]
      XGBoost: {max_depth: [2, 4, 6], learning_rate: [0.05, 0.2], n_estimators: [100, 300]}
      CatBoost: {depth: [3, 5, 7], learning_rate: [0.05, 0.2], iterations: [200, 600]}
      LightGBM: {num_leaves: [4, 16, 31], learning_rate: [0.05, 0.2], n_estimators: [100, 300]}

smoke:
  aer_repeats: 20
  generated: 20
  inner_folds: 2
  search:
    folds: 2
    population: 2
    generations: 2
    spaces:
      MLP: {hidden_layer_sizes: [[4], [8]]}
      LightGBM: {num_leaves: [2, 4]}
  shuffles: 2
  fractions: []
  ablations: [untuned, no generator]
