"""Multi-layer perceptrons and convolutional networks: layout, products, steps and their threads."""
