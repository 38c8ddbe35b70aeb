# Each profile's changes to the entropy_cnn section of params.yaml.
quick:
  size: 64
  epochs: 60
  window: {crop: 128, radius: 3}
  ablations: []
  sizes: []
  fractions: []
  best_shot_epochs: 0
  range_steps: 0
  standard: {}
  ablation: {size: 64, epochs: 50, folds: 3}
  standard_training: {size: 128, epochs: 12}

paper:
  size: 256
  epochs: 200
  ablation: {size: 256, epochs: 200, folds: 5}
  sizes: [64, 128, 512]
  fractions: [0.19, 0.32, 0.48]  # the paper's 360, 600 and 900 of 1,870 films
  best_shot_epochs: 200
  standard:
    ResNet-18: {name: resnet18.a1_in1k, pretrained: true}
    AlexNet: {name: alexnet, pretrained: true}
    VGG-11: {name: vgg11_bn.tv_in1k, pretrained: true}
    SqueezeNet 1.0: {name: squeezenet1_0, pretrained: true}
    DenseNet-121: {name: densenet121.tv_in1k, pretrained: true}
    Inception v3: {name: inception_v3.tv_in1k, pretrained: true, size: [299, 299]}
  standard_training: {size: 224, epochs: 50}

smoke:
  size: 32
  epochs: 2
  window: {crop: 64, radius: 2}
  ablations: [baseline]
  ablation: {size: 32, epochs: 2, folds: 2}
  sizes: []
  fractions: [0.5]
  best_shot_epochs: 1
  range_steps: 5
  standard:
    SqueezeNet 1.0: {name: squeezenet1_0}
  standard_training: {size: 64, epochs: 1}
