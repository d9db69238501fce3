"""The neural networks: their layers, how each is laid out for a data set, and how it is trained."""
