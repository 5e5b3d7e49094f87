# About twice as fast to fit as standard, and a little less accurate.
defaults:
  - /predictor@stages.s1.predictor: lin_ridge
  - /predictor@stages.s2.predictor: lin_ridge
  - /predictor@stages.s3.predictor: lin_ridge
  - /predictor@stages.s4.predictor: lin_ridge
  - /predictor@stages.s5.predictor: lin_ridge
  - _self_

name: fast
stages:
  s1: {sampler: tiles, margin: 0.15, samples: 9, cells: 2}
  s2: {sampler: landmarks, size: 0.45, samples: 10, modes: 8}
  s3: {sampler: landmarks, size: 0.3, samples: 10, modes: 20}
  s4: {sampler: patches, size: 0.19, samples: 10}
  s5: {sampler: patches, size: 0.13, samples: 10}
