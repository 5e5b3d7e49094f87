defaults:
  - data: default
  - _self_

format: ???  # pts, tps, dlib, coco, csv, sleap or ultralytics
exif: null  # write the labels of turned photographs for the stored or the upright pixels
mm_per_pixel: null  # a number, a CSV of image,mm_per_pixel, or a .tps file; by default the labels' or a DICOM's
measurements: null  # with format=csv: a YAML file of distances, angles, ratios and areas, which become columns
out: null  # a folder, or a file with the format's suffix; by default a new folder in runs/
overwrite: false  # replace earlier results in out
