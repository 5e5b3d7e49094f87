# Heatmaps on the maps of frozen, pretrained backbones, and then patch stages. Needs torchaam[deep].
defaults:
  - /predictor@stages.s1.predictor: lin_ridge
  - /predictor@stages.s2.predictor: lin_ridge
  - /predictor@stages.s3.predictor: lin_ridge
  - /predictor@stages.s4.predictor: lin_ridge
  - /predictor@stages.s5.predictor: lin_ridge
  - /predictor@stages.s6.predictor: lin_ridge
  - _self_

name: deep
backbone:  # names on huggingface.co, or folders; the first alone is about four times faster
  - microsoft/resnet-18
  - facebook/dinov2-with-registers-small
rotation: 18
shift: 0.06
scale: 0.09
spread: 0.7
vote_noise: 0.15
damping: true
degrade: 0.15
stages:
  s1: {sampler: patches, feature: deep, size: 0.24, samples: 17, cells: 4}
  s2: {sampler: patches, feature: deep, size: 0.18, samples: 17, cells: 4}
  s3: {sampler: patches, feature: deep, size: 0.14, samples: 17, cells: 4}
  s4: {sampler: patches, feature: deep, size: 0.12, samples: 17, cells: 4}
  s5: {sampler: patches, size: 0.12, samples: 21, cells: 5}
  s6: {sampler: patches, size: 0.09, samples: 17, cells: 4}
