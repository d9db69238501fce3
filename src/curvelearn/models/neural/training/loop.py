"""The one compiled training loop, with early stopping inside it.

Every separate operation costs about five milliseconds to compile, so whatever can be is worked out beforehand.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from curvelearn.models.neural.training.arguments import Settings
from curvelearn.models.neural.training.job import CHECKPOINTS, Arrays, Network, Tensor

WARM_UP = 0.05  # the share of the steps over which the rate rises
DAMPED_ABOVE = 0.3  # loss; predicting the mean curve scores about 1


Carry = tuple[Arrays, optax.OptState, jax.Array]  # the weights, Adam's moments, and the summed training loss


class Checkpoint(NamedTuple):
    weights: Arrays
    step: jax.Array
    loss: jax.Array


class State(NamedTuple):
    checkpoint: jax.Array
    step: jax.Array
    weights: Arrays
    moments: optax.OptState
    kept: Checkpoint
    history: jax.Array


def row_losses(
    network: Network, weights: Arrays, fixed: Arrays, batch: Arrays, points: Tensor
) -> tuple[jax.Array, Tensor]:
    """The masked squared error of each row, and the network's outputs."""
    outputs = network.forward(jnp, weights, fixed, batch)
    predicted = outputs @ fixed["decoder"] if "decoder" in fixed else outputs
    return (batch["weight"] * points * (predicted - batch["target"]) ** 2).sum(axis=1), outputs


def objective(
    weights: Arrays, network: Network, fixed: Arrays, batch: Arrays, settings: Settings
) -> tuple[jax.Array, Tensor]:
    losses, outputs = row_losses(network, weights, fixed, batch, settings.train_points)
    total = losses.mean() + network.penalty(weights, fixed, outputs, settings.strengths)
    # A batch with an outlier is damped as gradient clipping would damp it, with no pass over the gradient.
    return total / jax.lax.stop_gradient(jnp.maximum(total, DAMPED_ABOVE)), losses.mean()


def _adamw(settings: Settings) -> optax.GradientTransformation:
    """AdamW with a warm-up and a cosine decay. Weight decay spares the intercepts, whose names start with "b"."""

    def rate(count: Tensor) -> Tensor:  # optax's own schedules would compile the number of steps in
        done = (count + 0.5) / settings.steps
        return settings.rate * jnp.minimum(done / WARM_UP, (1 + jnp.cos(jnp.pi * done)) / 2)

    def decays(weights: Arrays) -> dict[str, bool]:
        return {name: not name.startswith("b") for name in weights}

    return optax.adamw(rate, b2=0.99, weight_decay=settings.decay, mask=decays)


def _take(column: Tensor, rows: Tensor) -> jax.Array:
    return jnp.asarray(column).at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _rows(table: Arrays, rows: Tensor) -> Arrays:
    return {name: _take(column, rows) for name, column in table.items()}


def _batch_rows(step: jax.Array, size: int, settings: Settings) -> jax.Array:
    """Each epoch walks the shuffled rows with another stride: a new order with no sorting in the loop."""
    seen, n_rows = step * size + jnp.arange(size), settings.n_train
    stride = _take(settings.strides, jax.lax.rem(jax.lax.div(seen, n_rows), len(settings.strides)))
    return _take(settings.train, jax.lax.rem(jax.lax.rem(seen, n_rows) * stride, n_rows))


def _step(
    network: Network, size: int, fixed: Arrays, table: Arrays, settings: Settings, step: jax.Array, carry: Carry
) -> Carry:
    weights, moments, total = carry
    batch = _rows(table, _batch_rows(step, size, settings))
    gradient, loss = jax.grad(objective, has_aux=True)(weights, network, fixed, batch, settings)
    updates, moments = _adamw(settings).update(gradient, moments, weights)
    return optax.apply_updates(weights, updates), moments, total + loss


def _validation_loss(
    network: Network, size: int, fixed: Arrays, table: Arrays, settings: Settings, weights: Arrays
) -> jax.Array:
    def add(block: jax.Array, total: jax.Array) -> jax.Array:
        position = block * size + jnp.arange(size)
        batch = _rows(table, jnp.take(settings.validate, position, mode="clip"))
        losses, _ = row_losses(network, weights, fixed, batch, settings.validate_points)
        return total + jnp.where(position < settings.n_validate, losses / settings.n_validate, 0)

    return jax.lax.fori_loop(0, settings.validation_batches, add, jnp.zeros(size)).sum()


def train(
    network: Network, size: int, fixed: Arrays, table: Arrays, settings: Settings, weights: Arrays
) -> tuple[Checkpoint, jax.Array]:
    """Train one replica on batches of `size`. Returns the checkpoint that is kept, and the history."""
    context = (network, size, fixed, table, settings)

    def advance(state: State) -> State:
        end = jnp.minimum((state.checkpoint + 1) * settings.interval, settings.stop)
        start = (state.weights, state.moments, jnp.float32(0))
        weights, moments, total = jax.lax.fori_loop(state.step, end, partial(_step, *context), start)
        loss = _validation_loss(*context, weights)
        better = (loss <= state.kept.loss) | settings.keep_last
        kept = jax.lax.cond(better, lambda: Checkpoint(weights, end, loss), lambda: state.kept)
        record = jnp.stack([end.astype(jnp.float32), total / (end - state.step), loss])
        history = jnp.where(jnp.arange(CHECKPOINTS)[:, None] == state.checkpoint, record, state.history)
        return State(state.checkpoint + 1, end, weights, moments, kept, history)

    zero, history = jnp.int32(0), jnp.zeros((CHECKPOINTS, 3))
    untrained = Checkpoint(weights, zero, jnp.float32(jnp.inf))
    first = State(zero, zero, weights, _adamw(settings).init(weights), untrained, history)
    last = jax.lax.while_loop(lambda state: state.step < settings.stop, advance, first)
    return last.kept, last.history
