defaults:
  - data: default
  - model: standard
  - _self_

seed: 0
folds: 5  # fewer where there are fewer images or groups
out: null  # a folder; by default a new one in runs/
overwrite: false  # replace earlier results in out
device: auto  # cpu, cuda, cuda:N or mps
threads: null  # CPU threads; all cores by default
