# BioID with FGnet's 20 points, split as in the paper: images 0 to 749 train, the rest test.
defaults:
  - default

splits:
  train: 'bioid_0([0-6]\d\d|7[0-4]\d)\.\w+$'
  test: 'bioid_(07[5-9]\d|0[89]\d\d|1\d\d\d)\.\w+$'
normalise: me17
