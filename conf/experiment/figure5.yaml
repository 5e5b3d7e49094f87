# Section 4.4: whole models across sets, on the landmarks that the sets share.
figure5:
  models: [baseline, hybrid, standard]
