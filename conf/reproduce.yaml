defaults:
  - experiment: all  # or one of figure1 to figure5
  - _self_

data:
  path: ???  # holds bioid/ and lfpw/, each with train/ and test/
xm2vts: null  # a folder of XM2VTS's images and 68-point .pts files, to take LFPW's place
starts:  # for each test image
  bioid: 10
  other: 25
seeds: 3
out: null  # a folder; by default a new one in runs/
overwrite: false  # replace earlier results in out
device: auto  # cpu, cuda, cuda:N or mps
threads: null  # CPU threads; all cores by default
