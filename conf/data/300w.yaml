# 300-W: a folder that holds afw/, ibug/, and helen/ and lfpw/ with their trainset/ and testset/.
defaults:
  - default

splits:
  train: '/(afw|(helen|lfpw)/trainset)/[^/]+$'
  test: '/(ibug|(helen|lfpw)/testset)/[^/]+$'
  common: '/(helen|lfpw)/testset/[^/]+$'
  challenging: '/ibug/[^/]+$'
normalise: [36, 45]  # the outer corners of the eyes
threshold: 8.0
