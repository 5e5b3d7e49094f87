path: null  # an annotation file, a folder of them, or a list to join; by default the generated demo set
images: null  # the folder of images, where they are not found near the annotations; or a list, as long as path
boxes: null  # a CSV of image,left,top,right,bottom
groups: null  # the person or specimen: a CSV of image,group, or a regular expression on the path
landmarks: null  # keep only these, by name or by index from 0, as [nose,ear,tail]; by default all
drop_landmarks: null  # or leave these out
lines: null  # pairs of landmarks that pictures join, by name or index, as [[0,1],[1,2]]; by default the annotations' own
format: null  # pts, asf, ljson, tps, dlib, coco, deeplabcut, csv, stereomorph, tem, labelme, cvat, labelstudio, sleap or ultralytics; recognised by default
origin: null  # the coordinate of the first pixel
exif: null  # whether turned photographs were labelled as stored or upright
y_axis: null  # up or down
curves: false  # add the curve points of a .tps or StereoMorph file to its landmarks; take a .tem file's lines as curves
semilandmarks: null  # as curves, with so many evenly spaced points on each curve; or a list, with a number for each
sliders: null  # which points form curves: geomorph's CSV of before,slide,after; by default the annotations' own
placeholders: true  # take 0,0 and the like as not labelled; false takes all coordinates as they stand
repeats: null  # of an object that is labelled twice, use the first, the last, their mean or all
skip_missing: false  # go on without the objects whose image is missing or cannot be opened
split: all  # which of the splits is used, if there are any
splits: {}  # per name, a regular expression that the paths of its images match
count: null  # images in the demo set
normalise: diagonal
threshold: 10.0
