"""AdamW on a cosine schedule, arranged to make as few passes over the weights as XLA allows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from curvelearn.models.neural.training.job import Arrays, Tensor

WARM_UP = 0.05  # the share of the steps over which the rate rises
BETA_1, BETA_2 = 0.9, 0.99  # Adam's two decay rates


class Adam(NamedTuple):
    """The moments of the gradients so far, and the step size and weight decay of the pending update."""

    mean: Arrays
    square: Arrays
    step_size: Tensor
    shrinkage: Tensor

    @classmethod
    def initial(cls, weights: Arrays) -> "Adam":
        zeros = jax.tree.map(jnp.zeros_like, weights)
        return cls(zeros, zeros, jnp.float32(0), jnp.float32(0))

    def observe(self, gradient: Arrays, count: jax.Array, rate: Tensor, decay: Tensor) -> "Adam":
        """Take in the `count`-th gradient. Both bias corrections go into the step size."""
        return Adam(
            jax.tree.map(lambda old, new: BETA_1 * old + (1 - BETA_1) * new, self.mean, gradient),
            jax.tree.map(lambda old, new: BETA_2 * old + (1 - BETA_2) * new**2, self.square, gradient),
            rate * jnp.sqrt(1 - BETA_2**count) / (1 - BETA_1**count),
            rate * decay,
        )

    def update(self, weights: Arrays) -> Arrays:
        """Weight decay spares the intercepts, whose names start with "b"."""
        return {
            name: (value if name.startswith("b") else (1 - self.shrinkage) * value)
            - self.step_size * self.mean[name] * rough_inverse_root(self.square[name] + 1e-18)
            for name, value in weights.items()
        }


def scheduled(done: jax.Array) -> jax.Array:
    """The share of the top rate to use once the share `done` of the steps has been taken."""
    return jnp.minimum(done / WARM_UP, (1 + jnp.cos(jnp.pi * done)) / 2)


def rough_inverse_root(values: jax.Array) -> jax.Array:
    """1 / sqrt(values) within 3.5%, by halving the exponent in the bits of a float32.

    A step size needs no more, and the exact root costs a tenth of the training time on a CPU.
    """
    bits = jax.lax.bitcast_convert_type(values, jnp.int32)
    return jax.lax.bitcast_convert_type(0x5F37642F - (bits >> 1), jnp.float32)
