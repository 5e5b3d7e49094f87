checkpoint: ???
likelihood: false  # add each landmark's likelihood as a fourth output
out: null  # a folder, or an .onnx file; by default a new folder in runs/
overwrite: false  # replace earlier results in out
