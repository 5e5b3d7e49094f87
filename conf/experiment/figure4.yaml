# Section 4.4: whole models, trained and tested on one set.
figure4:
  models: [baseline, hybrid, standard]
