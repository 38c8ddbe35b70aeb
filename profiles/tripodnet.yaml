# Each profile's changes to the tripodnet section of params.yaml.
quick:
  epochs: 24
  schedule: cosine
  ablations: []
  fractions: []
  best_shot_epochs: 0
  comparators: {}
  ablation_epochs: 60

paper:
  epochs: 100
  schedule: steps
  ablation_folds: 5
  ablation_epochs: 100
  ablation_schedule: steps
  best_shot_epochs: 100
  comparators:
    MobileNetV1: {options: {name: mobilenetv1_100, full_stem: true}}
    MobileNetV2: {options: {name: mobilenetv2_100, full_stem: true}}
    Xception: {options: {name: legacy_xception, full_stem: true}}
    CNNDF: {}
    Swin from scratch:
      options:
        name: swin_tiny_patch4_window7_224
        size: [80, 40]
        img_size: [80, 40]
        window_size: 5
        embed_dim: 128
        depths: [4, 4]
        num_heads: [4, 8]
    pretrained Swin-T:
      options: {name: swin_tiny_patch4_window7_224.ms_in1k, pretrained: true, size: [224, 224]}
    pretrained Swin-S:
      options: {name: swin_small_patch4_window7_224.ms_in1k, pretrained: true, size: [224, 224]}
  comparator_training: {optimizer: sgd, learning_rate: 0.1, schedule: steps}

smoke:
  epochs: 2
  ablation_folds: 2
  ablation_epochs: 1
  ablations: [ResNet-20]
  fractions: [0.5]
  best_shot_epochs: 1
  comparators:
    CNNDF: {}
    pretrained Swin-T: {frozen: true, options: {name: test_resnet}} # a stand-in with no weights
