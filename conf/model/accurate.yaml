# Finer patches, and more stages.
defaults:
  - /predictor@stages.s1.predictor: lin_ridge
  - /predictor@stages.s2.predictor: lin_ridge
  - /predictor@stages.s3.predictor: lin_ridge
  - /predictor@stages.s4.predictor: lin_ridge
  - /predictor@stages.s5.predictor: lin_ridge
  - /predictor@stages.s6.predictor: lin_ridge
  - /predictor@stages.s7.predictor: lin_ridge
  - /predictor@stages.s8.predictor: lin_ridge
  - /predictor@stages.s9.predictor: lin_ridge
  - _self_

name: accurate
parts: 4
stretch: 0.02
stages:
  s1: {sampler: tiles, margin: 0.15}
  s2: {sampler: landmarks, size: 0.5, samples: 17, modes: 6}
  s3: {sampler: landmarks, size: 0.35, samples: 17, modes: 14}
  s4: {sampler: landmarks, size: 0.25, samples: 17, modes: 30, blocks: 32}
  s5: {sampler: patches, size: 0.24, samples: 17, cells: 4, iterations: 2}
  s6: {sampler: patches, size: 0.18, samples: 17, cells: 4, iterations: 2}
  s7: {sampler: patches, size: 0.14, samples: 17, cells: 4}
  s8: {sampler: patches, size: 0.12, samples: 21, cells: 5, iterations: 2}
  s9: {sampler: patches, size: 0.17, samples: 25, cells: 6}
