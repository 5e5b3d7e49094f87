defaults: [figure1, figure2, figure3, figure4, figure5]
