defaults:
  - data: default
  - _self_

format: ???  # pts, tps, dlib, coco, csv, sleap or ultralytics
exif: null  # write the labels of turned photographs for the stored or the upright pixels
out: null  # a folder, or a file with the format's suffix; by default a new folder in runs/
overwrite: false  # replace earlier results in out
