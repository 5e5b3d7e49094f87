defaults:
  - data: default
  - model: standard  # a preset or a YAML file; mirror= and rotation= are short for model.mirror= and model.rotation=
  - _self_

data:
  split: train
seed: 0
folds: null  # also cross-validate, in this many folds
start: auto  # of the folds' fits: search (no box), boxes or perturbed, as in evaluate
learning_curve: true  # with folds: also train on fewer labels, to tell whether more would help
mm_per_pixel: null  # a number, a CSV of image,mm_per_pixel, or a .tps file; by default the labels' or a DICOM's
measurements: null  # with folds: a YAML file of distances, angles, ratios and areas, as in evaluate
normalise: ${data.normalise}  # diagonal, me17, or two landmarks by index or name, as [36,45]
threshold: ${data.threshold}  # a normalised error above this many per cent is a failure
out: null  # a folder; by default a new one in runs/
overwrite: false  # replace earlier results in out
device: auto  # cpu, cuda, cuda:N or mps
threads: null  # CPU threads; all cores by default
