defaults:
  - data: default  # data.path= names labels to begin from, in any format; they are only read
  - model: standard  # a preset or a YAML file; mirror= and rotation= are short for model.mirror= and model.rotation=
  - _self_

data:
  curves: true
  skip_missing: true
images: null  # a file, a folder with its subfolders, a glob or a video; with no settings at all, generated faces
labels: null  # the COCO file that the accepted labels are kept in; by default NAME-labels.json, after the images
checkpoint: null  # a model that suggests until the labels have taught a better one
predictions: null  # the folder of a run of predict or track, to review its least confident images first
mm_per_pixel: null  # a number, a CSV of image,mm_per_pixel, or a .tps file; by default the run's or a DICOM's
frames: 1000  # how many of a video's frames are offered, evenly spread
open: true  # open the browser; false only prints the address
port: null  # by default a free one
out: null  # a folder, in which each saving of results makes a new one; by default runs/
device: auto  # for training: cpu, cuda, cuda:N or mps
threads: null  # CPU threads for training; by default all cores but one
