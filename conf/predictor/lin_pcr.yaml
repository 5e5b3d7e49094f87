# Principal component regression.
name: lin_pcr
variance: 0.8  # the share of the features' variance that is kept
