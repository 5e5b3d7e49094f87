checkpoint: ???
video: ???  # a video file, a TIFF stack, a folder of frames, or a folder or glob of videos
instances: one  # or all, or how many objects there are
box: null  # [left,top,right,bottom] in the first frame, or a list of such; with no box or points it is searched
points: null  # a .pts file with the points in the first frame
smoothing: null  # 0 turns it off; by default the tracker's own
fill: 10  # the longest gap, in frames, that is filled from both sides; 0 fills none
square_pixels: true  # stretch frames whose pixels are not square, as a player does
format: csv  # deeplabcut also writes predictions.deeplabcut.csv
columns: numbers  # or names: title the columns of predictions.csv by landmark
mm_per_pixel: null  # a number, or a CSV of video,mm_per_pixel; by default a DICOM's pixel spacing
measurements: null  # a YAML file of distances, angles, ratios and areas, which become columns
overlays: false  # also write overlay.mp4
plot: true  # draw the paths and likelihoods in tracks.png
out: null  # a folder; by default a new one in runs/
overwrite: false  # replace earlier results in out
resume: false  # finish the run that was interrupted in out
device: auto  # cpu, cuda, cuda:N or mps
threads: null  # CPU threads; all cores by default
