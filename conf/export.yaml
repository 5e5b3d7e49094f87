checkpoint: ???
search: false  # true: the file finds the object in one image; false: it fits a batch from boxes
colour: null  # whether the file takes RGB, or else grey; by default it does with search=true
dtype: uint8  # of the images; or float32, for 16-bit and float images in any range
likelihood: false  # add each landmark's likelihood as a fourth output; with search=true it is always there
out: null  # a folder, or an .onnx file; by default a new folder in runs/
overwrite: false  # replace earlier results in out
