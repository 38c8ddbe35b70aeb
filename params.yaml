# The `full` profile on the public data: the run that reports/public-full/ publishes.
# profiles/ holds what the other profiles change. See docs/pipeline.md.
paths:
  root: .
  data: data
  results: reports/public-full

# Shared by every study.
run:
  cohort: public
  profile: full
  name: public-full
  seed: 0
  seeds: 3 # trainings of each main model, and of both sides of each paper's central claim
  folds: 5
  region: locator # or acf: which detector's crops the image models read
  films: published # the 470 Aariz films of the published figures; or all
  phantoms: 240 # how many to draw for the phantom cohort
  rater: null # the reference rater's column; the first by default
  columns: null # your table's headings by role, such as {stage: CVMI}, where they need naming
  galleries: false # true shows radiographs and results by sex; the pages are then not safe to publish

# Where the fits run. Changing these reruns nothing.
compute:
  jobs: -1 # local processes; -1 chooses the number
  scheduler: null # a Dask scheduler's address, to send the fits there

# The methods that are compared. A study's name is also that of its package in cvmlib/models, its
# section below, and its results. For dvc.yaml, `calls` names the code that its training uses beyond
# that package and the shared ones, and `weights` the trained weights that it rests on.
studies: &studies
  entropy_cnn: &study
    title: Entropy CNN
    notebooks: 03_entropy_cnn
    calls: cvmlib/regions/crops.py
    weights: cvmlib/weights/landmarks.onnx
  cnndf: {<<: *study, title: CNNDF, notebooks: 04_cnndf}
  tripodnet: {<<: *study, title: TripodNet, notebooks: 05_tripodnet, calls: cvmlib/models/cnndf}
  stacking: {<<: *study, title: Stacking, notebooks: 06_stacking}
  cvnet: {<<: *study, title: CVnet, notebooks: 07_cvnet, weights: cvmlib/weights/cvnet}
  shape_stager:
    title: Shape stager
    notebooks: 08_shape_stager
    calls: cvmlib/staging
    weights: cvmlib/weights
pages:
  data: {title: Data, notebooks: 01_data}
  region: {title: Region, notebooks: 02_region}
  <<: *studies

region:
  steps: [] # of the landmark network, in each round; [] uses the shipped locator
  finder_steps: 0
  tuning_steps: 600 # on a cohort's own landmarks, from the shipped locator
  batch_size: 16
  extras: false # true also trains the ACF detector on your own cohort
  acf: {share: 0.3, side: 384, rounds: [32, 128, 256, 512], per_octave: 8, negatives: 30}

entropy_cnn:
  size: 128  # side of the main model's input, in pixels
  epochs: 60
  window: {crop: 256, radius: 5}  # filters read a disc of this radius on a crop of this side
  network: {widths: [16, 32, 32, 64, 64], dense: 64, dropout: [0.0625, 0.25]}
  batch_size: 32
  learning_rates: {adam: 0.003, sgd: 0.03}  # first learning rates; they fall on a cosine
  ablations:
    [baseline, no filter, Sobel, mean, median, double radius, SGD, no class weights, seven layers]
  ablation: {size: 64, epochs: 30, folds: 3}
  sizes: [32, 128]  # other input sizes, with no filter
  fractions: [0.25, 0.5]  # smaller training sets
  best_shot_epochs: 60  # with our common recipe
  range_steps: 200  # batches of the learning-rate range test
  standard:  # section 4.2's networks
    ResNet-18: {name: resnet18.a1_in1k, pretrained: true}
  standard_training: {size: 96, epochs: 8}

cnndf:
  epochs: 80 # of the main model
  batch_size: 32
  learning_rate: 0.001 # Adam
  schedule: cosine # or constant, or steps
  dropout: {block_dropout: 0.1, dense_dropout: 0.5}
  five_stages: true # also train the main model on five stages
  ablation_folds: 3
  ablation_epochs: 40 # of CNNDF in Table 2 and the controls
  table_2: true # CNNDF, the SVM and the comparators, with and without filters
  controls: [frozen, random, region] # filter banks, and the other detector's crops
  fractions: [0.25, 0.5]
  best_shot_epochs: 120
  comparators: # by the paper's name; an epoch is eleven copies of each film; `learning_rate` is optional
    MobileNetV2:
      label: MobileNetV2
      epochs: 2
      options: {name: mobilenetv2_100.ra_in1k, pretrained: true}
    ResNet-101:
      label: ResNet-50
      epochs: 2
      learning_rate: 0.003
      options: {name: resnet50.a1_in1k, pretrained: true}
    Xception:
      label: Xception from scratch
      epochs: 2
      options: {name: legacy_xception}
  comparator_training: {batch_size: 64, optimizer: adamw, learning_rate: 0.001}

tripodnet:
  epochs: 50 # of the main model
  batch_size: 32
  learning_rate: 0.1 # SGD
  schedule: cosine # or steps, the paper's: a tenth after each quarter
  ablation_folds: 3
  ablation_epochs: 30 # of everything in Tables 2 to 5
  ablation_schedule: cosine
  ablations:
    - no filters, no augmentation
    - no filters, no patch augmentation
    - no patch augmentation
    - no filters
    - no image augmentation
    - RandAugment
    - AugMix
    - ResNet-20
    - DuPodNet
    - StackNet
    - QuadPodNet
    - summed features
  fractions: [0.25, 0.5]
  best_shot_epochs: 34 # with its extra necks, about as many updates as the main model
  comparators: # Table 5; an entry may also set its own epochs, learning_rate or augmentation
    MobileNetV1: {epochs: 60, learning_rate: 0.005, options: {name: mobilenetv1_100}}
    MobileNetV2: {epochs: 24, options: {name: mobilenetv2_100.ra_in1k, pretrained: true}}
    Xception: {options: {name: legacy_xception}}
    CNNDF: {}
    Swin from scratch:
      learning_rate: 0.0005
      augmentation: none # with shifts, it does not begin to learn in so few epochs
      options:
        name: swin_tiny_patch4_window7_224
        size: [80, 40]
        img_size: [80, 40]
        window_size: 5
        embed_dim: 64
        depths: [2, 2]
        num_heads: [2, 4]
        drop_path_rate: 0
        weight_init: jax
    pretrained Swin-T:
      frozen: true
      options: {name: swin_tiny_patch4_window7_224.ms_in1k, pretrained: true, size: [224, 224]}
  comparator_training: {optimizer: adamw, learning_rate: 0.001, schedule: cosine}

stacking:
  length: lower border  # where a body's length is drawn; or mid-body
  aer_repeats: 1000
  generated: 1000  # CVD_Generator's samples a class
  inner_folds: 5
  search:  # inside the training folds: genetic for the MLP, grids for the others
    folds: 3
    population: 6
    generations: 3
    spaces:
      extra trees: {min_samples_leaf: [1, 5, 25]}
      MLP:
        hidden_layer_sizes: [[8], [32], [16, 16]]
        activation: [relu, tanh]
        alpha: [0.00001, 0.001, 0.1]
        learning_rate_init: [0.01, 0.03]
      XGBoost: {max_depth: [2, 4], learning_rate: [0.05, 0.2]}
      CatBoost: {depth: [3, 5], learning_rate: [0.05, 0.2]}
      LightGBM: {num_leaves: [4, 16], learning_rate: [0.05, 0.2]}
  shuffles: 20  # repeats of the sensitivity analysis
  fractions: [0.25, 0.5]
  ablations: [untuned, no AER, no generator, no AER or generator, mid-body length]

cvnet:
  pretrained: false  # true takes the shipped cascades, as a cohort of under 200 films always does
  # The network on the whole film, and the one on each vertebra: input side in pixels, share of the
  # published channels, dropout, random shift and zoom of the view, and Adam's schedule.
  # `emphasis` weights errors of shape over those of pose; the paper has 1.
  whole: {size: 128, width: 0.25, dropout: 0.0, shift: 0.12, zoom: 0.2, steps: 7000, batch_size: 16, learning_rate: 0.005}
  vertebra: {size: 48, width: 0.25, dropout: 0.0, shift: 0.28, zoom: 0.2, steps: 4000, batch_size: 16, learning_rate: 0.006, emphasis: 5}
  stager: {epochs: 50, batch_size: 128, learning_rate: 0.001}
  decay: cosine  # or steps, the paper's
  cascades: 2  # fold f is read by cascade f modulo this, which never trained on it
  # Each changes one thing from main. With `cascades: 1` it stages the first cascade's folds only.
  variants:
    one stage: {region: null, cascades: 1}
    region 1.2: {region: 1.2, cascades: 1}
    region 2.0: {region: 2.0, cascades: 1}
    no augmentation: {augment: [], cascades: 1}
    rotation only: {augment: [rotate], cascades: 1}
  fractions: [0.25, 0.5]
  teacher: true  # also stage from the landmarks that taught the cascade

shape_stager:
  alpha: 20 # ridge penalty of the ordinal model
  balance: 0.5 # a stage weighs as its count to the power of minus this
  ablations: [no stage weights, full stage weights]
  fractions: [0.25, 0.5]
  other_splits: true # the official test split, and one device left out
  challenged: 13 # how many films are turned, traced, stretched and spoiled
  extras: false # true also tests refusal on your own cohort
