"""Variational inference: message passing where a model is made of blocks, and a fit by gradients elsewhere."""
