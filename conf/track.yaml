checkpoint: ???
video: ???  # a video file, a TIFF stack, or a folder of frames
box: null  # [left,top,right,bottom] in the first frame; with no box or points the object is searched for
points: null  # a .pts file with the points in the first frame
smoothing: null  # 0 turns it off; by default the tracker's own
square_pixels: true  # stretch frames whose pixels are not square, as a player does
overlays: false  # also write overlay.mp4
out: null  # a folder; by default a new one in runs/
overwrite: false  # replace earlier results in out
resume: false  # finish the run that was interrupted in out
device: auto  # cpu, cuda, cuda:N or mps
threads: null  # CPU threads; all cores by default
