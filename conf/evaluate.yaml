defaults:
  - data: default
  - _self_

data:
  split: test
checkpoint: null  # by default the newest runs/*/model.safetensors
start: auto  # search (no box), boxes or perturbed (the labels' box); auto searches unless boxes are given
seed: 0  # of the perturbations
shift: 0.05  # their standard deviation in position, in box sizes
scale: 0.07  # and in the logarithm of size
mm_per_pixel: null  # a number, a CSV of image,mm_per_pixel, or a .tps file; by default the labels' or a DICOM's
measurements: null  # a YAML file of distances, angles, ratios and areas, to compare with the labels'
normalise: ${data.normalise}  # diagonal, me17, or two landmarks by index or name, as [36,45]
threshold: ${data.threshold}  # a normalised error above this many per cent is a failure
learning_curve: false  # repeat the model's training on fewer labels, to tell whether more would help
out: null  # a folder; by default a new one in runs/
overwrite: false  # replace earlier results in out
device: auto  # cpu, cuda, cuda:N or mps
threads: null  # CPU threads; all cores by default
