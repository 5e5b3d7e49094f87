# XM2VTS's first session, split as in the paper: subjects 000 to 163 train, the rest test.
# Files are named subject_session_shot. The paper's errors are in pixels, which every evaluation reports.
defaults:
  - default

groups: '(\d{3})_\d_\w+\.\w+$'
splits:
  train: '/(0\d\d|1[0-5]\d|16[0-3])_1_\w+\.\w+$'
  test: '/(16[4-9]|1[7-9]\d|[23]\d\d)_1_\w+\.\w+$'
