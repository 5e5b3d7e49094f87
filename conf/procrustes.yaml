defaults:
  - data: default
  - _self_

data:
  curves: true  # the points of curves are analysed too

slide: false  # let the semilandmarks slide along their curves, to the least bending energy
estimate: 0.2  # the largest share of a specimen's points that may be missing, and is then estimated
reflect: true  # mirror the specimens that are mirror images of the others
keep_doubtful: false  # use the fits that are not ok, too
keep_outliers: true  # false does the analysis again without its outliers
mm_per_pixel: null  # a number, a CSV of image,mm_per_pixel, or a .tps file; by default the specimens' own scale
out: null  # a folder; by default a new one in runs/
overwrite: false  # replace earlier results in out
threads: null  # CPU threads; all cores by default
