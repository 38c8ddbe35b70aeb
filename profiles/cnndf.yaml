# Each profile's changes to the cnndf section of params.yaml.
quick:
  epochs: 30
  five_stages: false
  table_2: false
  controls: []
  fractions: []
  best_shot_epochs: 0
  comparators: {}
  ablation_epochs: 60

paper:
  epochs: 80
  schedule: constant
  ablation_folds: 5
  ablation_epochs: 80
  comparators:
    MobileNetV2:
      label: MobileNetV2
      epochs: 20
      options: {name: mobilenetv2_100.ra_in1k, pretrained: true}
    ResNet-101:
      label: ResNet-101
      epochs: 20
      options: {name: resnet101.a1_in1k, pretrained: true}
    Xception:
      label: Xception
      epochs: 20
      options: {name: legacy_xception.tf_in1k, pretrained: true}

smoke:
  epochs: 2
  ablation_folds: 2
  ablation_epochs: 1
  controls: [frozen, region]
  fractions: [0.5]
  best_shot_epochs: 1
  comparators:
    ResNet-101:
      label: tiny ResNet
      epochs: 1
      options: {name: test_resnet}
