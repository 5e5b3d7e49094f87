subject: ???  # wings, skulls or mouse
out: null  # by default a new folder in runs/
overwrite: false  # replace earlier results in out
