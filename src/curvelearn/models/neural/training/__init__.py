"""The one compiled training loop. It is the only part of the package that imports JAX."""
