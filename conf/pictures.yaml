defaults:
  - data: default
  - _self_

make: ???  # aligned, warped, average or morph
checkpoint: null  # a model: it fits images=, and gives the mean shape; by default the objects' own mean is used
images: null  # a file, a folder or a glob to fit; or else data.path= names labels or a run's folder
boxes: null  # with images=: a CSV of image,left,top,right,bottom; without it the object is searched for
keep_doubtful: false  # with images=: also use the fits that are not ok
only: null  # the images to use, in this order, as [a.jpg,b.jpg]; for an average or morph of data.groups, the groups
size: null  # the longer side, or [width,height], in pixels; by default the objects keep their resolution
margin: 0.25  # around the mean shape, in object sizes
fill: black  # or white, or edge: what is shown beyond an image's edge
background: true  # false fills all outside the landmarks' hull too
reflect: true  # turn mirror images over, such as left wings among right ones
own_shape: true  # each group's average has the group's mean shape; false gives all groups the same
frames: 30  # of a morph, from one picture to the next
rate: 25.0  # frames a second
filetype: null  # png, tif, jpg or webp, and for a morph also gif or mp4; by default png, and for a morph gif
format: csv  # of the landmarks beside the pictures; or pts, tps, dlib or coco
out: null  # a folder; by default a new one in runs/
overwrite: false  # replace earlier results in out
device: auto  # cpu, cuda, cuda:N or mps, for the fits
threads: null  # CPU threads; all cores by default
