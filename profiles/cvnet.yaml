quick:
  pretrained: true
  # Phantoms train these small networks instead.
  whole: {size: 64, width: 0.25, dropout: 0.0, shift: 0.06, zoom: 0.15, steps: 1300, batch_size: 16, learning_rate: 0.006}
  vertebra: {size: 32, width: 0.25, dropout: 0.0, shift: 0.4, zoom: 0.2, steps: 800, batch_size: 16, learning_rate: 0.006, emphasis: 5}
  stager: {epochs: 10, batch_size: 128, learning_rate: 0.001}
  cascades: 2
  variants: {}
  fractions: []
paper:
  # 100 epochs of 1,680 films, each augmented 12.5 times.
  whole: {size: 416, width: 1.0, dropout: 0.5, shift: 0.06, zoom: 0.15, steps: 32813, batch_size: 64, learning_rate: 0.001}
  vertebra: {size: 416, width: 1.0, dropout: 0.5, shift: 0.15, zoom: 0.15, steps: 32813, batch_size: 64, learning_rate: 0.001}
  stager: {epochs: 100, batch_size: 128, learning_rate: 0.001}
  decay: steps
  cascades: 5
  variants:
    one stage: {region: null, cascades: 1}
    region 1.2: {region: 1.2, cascades: 1}
    region 2.0: {region: 2.0, cascades: 1}
    no augmentation: {augment: [], cascades: 1}
    rotation only: {augment: [rotate], cascades: 1}
    experts' films only: {experts_only: true, cascades: 1}
smoke:
  whole: {size: 32, width: 0.0625, dropout: 0.0, shift: 0.06, zoom: 0.15, steps: 6, batch_size: 8, learning_rate: 0.002}
  vertebra: {size: 32, width: 0.0625, dropout: 0.0, shift: 0.25, zoom: 0.2, steps: 6, batch_size: 8, learning_rate: 0.002, emphasis: 5}
  stager: {epochs: 2, batch_size: 64, learning_rate: 0.001}
  cascades: 2
  variants:
    one stage: {region: null, cascades: 1}
  fractions: []
