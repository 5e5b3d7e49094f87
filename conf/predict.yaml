checkpoint: ???
images: ???  # a file, a folder with its subfolders, or a glob
boxes: null  # a CSV of image,left,top,right,bottom; without it the object is searched for
instances: one  # or all: every object that is found in each image
min_size: null  # with instances=all: the smallest object, in pixels
format: csv  # pts, tps, dlib, coco, sleap or ultralytics are written beside predictions.csv
columns: numbers  # or names: title the columns of predictions.csv by landmark
overlays: false  # draw the fits on their images
morphometrics: false  # add Procrustes coordinates, centroid size and shape scores
mm_per_pixel: null  # a number, a CSV of image,mm_per_pixel, or a .tps file; by default a DICOM's pixel spacing
measurements: null  # a YAML file of distances, angles, ratios and areas, which become columns
out: null  # a folder; by default a new one in runs/
overwrite: false  # replace earlier results in out
resume: false  # finish the run that was interrupted in out
device: auto  # cpu, cuda, cuda:N or mps
threads: null  # CPU threads; all cores by default
