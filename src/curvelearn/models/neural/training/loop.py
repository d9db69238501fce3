"""The one compiled training loop, with early stopping inside it.

Every separate operation costs about five milliseconds to compile, so whatever can be is worked out beforehand.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from curvelearn.functional.families import Family
from curvelearn.models.neural.training.arguments import Settings
from curvelearn.models.neural.training.job import CHECKPOINTS, Arrays, Network, Tensor

WARM_UP = 0.05  # the share of the steps over which the rate rises
FURTHEST = 20.0  # from the mean curve on the link scale, so that a wild step cannot overflow
DAMPED_ABOVE = 0.3  # loss; predicting the mean curve scores about 1


class Checkpoint(NamedTuple):
    weights: Arrays
    step: jax.Array
    loss: jax.Array


class State(NamedTuple):
    weights: Arrays
    moments: optax.OptState
    loss: jax.Array  # of the training batches, summed since the last checkpoint


@dataclass(frozen=True)
class Loop:
    """The training of one replica, on batches of `size` rows of `table`."""

    network: Network
    family: Family
    size: int
    fixed: Arrays
    table: Arrays
    settings: Settings

    def run(self, weights: Arrays) -> tuple[Checkpoint, jax.Array]:
        """The checkpoint that is kept, and the history."""

        def advance(carry: tuple) -> tuple:
            start, number, state, kept, history = carry
            end = jnp.minimum(start + self.settings.interval, self.settings.stop)
            state = jax.lax.fori_loop(start, end, self._step, state._replace(loss=jnp.float32(0)))
            latest = Checkpoint(state.weights, end, self._validation_loss(state.weights))
            better = (latest.loss <= kept.loss) | self.settings.keep_last
            record = jnp.stack([end.astype(jnp.float32), state.loss / (end - start), latest.loss])
            history = jnp.where(jnp.arange(CHECKPOINTS)[:, None] == number, record, history)
            return end, number + 1, state, jax.lax.cond(better, lambda: latest, lambda: kept), history

        state = State(weights, self._adamw().init(weights), jnp.float32(0))
        untrained = Checkpoint(weights, jnp.int32(0), jnp.float32(jnp.inf))
        first = (jnp.int32(0), jnp.int32(0), state, untrained, jnp.zeros((CHECKPOINTS, 3)))
        *_, kept, history = jax.lax.while_loop(lambda carry: carry[0] < self.settings.stop, advance, first)
        return kept, history

    def _adamw(self) -> optax.GradientTransformation:
        """AdamW with a warm-up and a cosine decay. Weight decay spares the intercepts, whose names start with "b"."""

        def rate(count: Tensor) -> Tensor:  # optax's own schedules would compile the number of steps in
            done = (count + 0.5) / self.settings.steps
            return self.settings.rate * jnp.minimum(done / WARM_UP, (1 + jnp.cos(jnp.pi * done)) / 2)

        def decays(weights: Arrays) -> dict[str, bool]:
            return {name: not name.startswith("b") for name in weights}

        return optax.adamw(rate, b2=0.99, weight_decay=self.settings.decay, mask=decays)

    def _step(self, step: jax.Array, state: State) -> State:
        gradient, loss = jax.grad(self._objective, has_aux=True)(state.weights, self._batch_rows(step))
        updates, moments = self._adamw().update(gradient, state.moments, state.weights)
        return State(optax.apply_updates(state.weights, updates), moments, state.loss + loss)

    def _batch_rows(self, step: jax.Array) -> jax.Array:
        """Each epoch walks the shuffled rows with another stride: a new order with no sorting in the loop."""
        seen, n_rows, strides = step * self.size + jnp.arange(self.size), self.settings.n_train, self.settings.strides
        stride = _take(strides, jax.lax.rem(jax.lax.div(seen, n_rows), len(strides)))
        return _take(self.settings.train, jax.lax.rem(jax.lax.rem(seen, n_rows) * stride, n_rows))

    def _objective(self, weights: Arrays, rows: jax.Array) -> tuple[jax.Array, jax.Array]:
        losses, outputs = self._row_losses(weights, rows, self.settings.train_points)
        total = losses.mean() + self.network.penalty(weights, self.fixed, outputs, self.settings.strengths)
        # A batch with an outlier is damped as gradient clipping would damp it, with no pass over the gradient.
        return total / jax.lax.stop_gradient(jnp.maximum(total, DAMPED_ABOVE)), losses.mean()

    def _validation_loss(self, weights: Arrays) -> jax.Array:
        def add(block: jax.Array, total: jax.Array) -> jax.Array:
            position, n_rows = block * self.size + jnp.arange(self.size), self.settings.n_validate
            rows = jnp.take(self.settings.validate, position, mode="clip")
            losses, _ = self._row_losses(weights, rows, self.settings.validate_points)
            return total + jnp.where(position < n_rows, losses / n_rows, 0)

        return jax.lax.fori_loop(0, self.settings.validation_batches, add, jnp.zeros(self.size)).sum()

    def _row_losses(self, weights: Arrays, rows: jax.Array, points: Tensor) -> tuple[jax.Array, Tensor]:
        """The masked loss of each row, and the network's outputs."""
        batch = {name: _take(column, rows) for name, column in self.table.items()}
        outputs = self.network.forward(jnp, weights, self.fixed, batch)
        predicted = outputs @ self.fixed["decoder"] if "decoder" in self.fixed else outputs
        if (levels := self.fixed.get("levels")) is not None:
            losses = jnp.maximum(levels * (batch["target"] - predicted), (1 - levels) * (predicted - batch["target"]))
        elif self.family.is_gaussian:
            losses = (predicted - batch["target"]) ** 2
        else:
            eta = batch["offset"] + jnp.clip(self.fixed["link_std"] * predicted, -FURTHEST, FURTHEST)
            losses = self.family.loss(jnp, batch["target"], eta, batch["shape"]) - batch["least"]
        return (batch["weight"] * points * losses).sum(axis=1), outputs


def _take(column: Tensor, rows: jax.Array) -> jax.Array:
    return jnp.asarray(column).at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
