"""The one compiled training loop: AdamW on a cosine schedule, with early stopping inside it."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from curvelearn.training.job import CHECKPOINTS, Arrays, Network

WARM_UP = 0.05  # the share of the steps over which the rate rises
DAMPED_ABOVE = 0.3  # loss; predicting the mean curve scores about 1
MOMENTUM, MEMORY = 0.9, 0.99  # Adam's two decay rates


class Settings(NamedTuple):
    """One member's values. Row lists are padded; the counts say how much of each is real."""

    train: Any
    n_train: Any
    strides: Any
    validate: Any
    n_validate: Any
    steps: Any
    stop: Any
    keep_best: Any
    rate: Any
    decay: Any
    strengths: Any
    train_points: Any
    validate_points: Any


class State(NamedTuple):
    checkpoint: Any
    step: Any
    weights: Arrays
    moments: Any
    kept: Arrays
    kept_step: Any
    kept_loss: Any
    history: Any


def row_losses(network: Network, weights: Arrays, fixed: Arrays, batch: Arrays, points: Any) -> tuple[Any, Any]:
    """The masked squared error of each row, and the network's outputs."""
    outputs = network.forward(jnp, weights, fixed, batch)
    predicted = outputs @ fixed["decoder"] if "decoder" in fixed else outputs
    return (batch["weight"] * points * (predicted - batch["target"]) ** 2).sum(axis=1), outputs


def objective(weights: Arrays, network: Network, fixed: Arrays, batch: Arrays, settings: Settings) -> tuple[Any, Any]:
    losses, outputs = row_losses(network, weights, fixed, batch, settings.train_points)
    total = losses.mean() + network.penalty(weights, fixed, outputs, settings.strengths)
    # A batch with an outlier is damped as gradient clipping would damp it, with no pass over the gradient.
    return total / jax.lax.stop_gradient(jnp.maximum(total, DAMPED_ABOVE)), losses.mean()


def _rows(table: Arrays, rows: Any) -> Arrays:
    return {name: column.at[rows].get(mode="promise_in_bounds") for name, column in table.items()}


def _batch_rows(step: Any, size: int, settings: Settings) -> Any:
    """Each epoch walks the shuffled rows with another stride: a new order with no sorting in the loop."""
    epoch, position = jnp.divmod(step * size + jnp.arange(size), settings.n_train)
    return settings.train[position * settings.strides[epoch % len(settings.strides)] % settings.n_train]


def _adam(gradient: Arrays, moments: tuple[Arrays, Arrays], count: Any) -> tuple[Arrays, tuple[Arrays, Arrays]]:
    """Adam's direction, with the bias corrections as one factor: dividing each moment by its own is a tenth slower."""
    mean = jax.tree.map(lambda old, new: MOMENTUM * old + (1 - MOMENTUM) * new, moments[0], gradient)
    square = jax.tree.map(lambda old, new: MEMORY * old + (1 - MEMORY) * new**2, moments[1], gradient)
    correction = jnp.sqrt(1 - MEMORY**count) / (1 - MOMENTUM**count)
    return jax.tree.map(lambda m, s: correction * m * jax.lax.rsqrt(s + 1e-18), mean, square), (mean, square)


def _step(network: Network, size: int, fixed: Arrays, table: Arrays, settings: Settings, step: Any, carry: Any) -> Any:
    weights, moments, total = carry
    batch = _rows(table, _batch_rows(step, size, settings))
    gradient, loss = jax.grad(objective, has_aux=True)(weights, network, fixed, batch, settings)
    direction, moments = _adam(gradient, moments, step + 1)
    done = (step + 0.5) / settings.steps
    rate = settings.rate * jnp.minimum(done / WARM_UP, (1 + jnp.cos(jnp.pi * done)) / 2)
    # Weight decay spares the intercepts, whose names start with "b".
    weights = {
        name: value - rate * (direction[name] + (0 if name.startswith("b") else settings.decay * value))
        for name, value in weights.items()
    }
    return weights, moments, total + loss


def _validation_loss(
    network: Network, size: int, fixed: Arrays, table: Arrays, settings: Settings, weights: Arrays
) -> Any:
    def add(block: Any, total: Any) -> Any:
        position = block * size + jnp.arange(size)
        batch = _rows(table, settings.validate.at[position].get(mode="clip"))
        losses, _ = row_losses(network, weights, fixed, batch, settings.validate_points)
        return total + jnp.where(position < settings.n_validate, losses, 0).sum()

    total = jax.lax.fori_loop(0, -(-settings.n_validate // size), add, jnp.float32(0))
    return total / jnp.maximum(settings.n_validate, 1)


def train(network: Network, size: int, fixed: Arrays, table: Arrays, settings: Settings, weights: Arrays) -> Any:
    """Train one member on batches of `size`. Returns the kept weights, their step and loss, and the history."""
    context = (network, size, fixed, table, settings)

    def unfinished(state: State) -> Any:
        return state.step < settings.stop

    def advance(state: State) -> State:
        end = jnp.minimum(state.step + -(-settings.steps // CHECKPOINTS), settings.stop)
        start = (state.weights, state.moments, jnp.float32(0))
        weights, moments, total = jax.lax.fori_loop(state.step, end, partial(_step, *context), start)
        loss = _validation_loss(*context, weights)
        better = (loss <= state.kept_loss) | ~settings.keep_best
        kept, kept_step, kept_loss = jax.tree.map(
            partial(jnp.where, better), (weights, end, loss), (state.kept, state.kept_step, state.kept_loss)
        )
        record = jnp.stack([end.astype(jnp.float32), total / (end - state.step), loss])
        history = state.history.at[state.checkpoint].set(record)
        return State(state.checkpoint + 1, end, weights, moments, kept, kept_step, kept_loss, history)

    zero, history = jnp.int32(0), jnp.zeros((CHECKPOINTS, 3), jnp.float32)
    first = State(
        zero,
        zero,
        weights,
        jax.tree.map(jnp.zeros_like, (weights, weights)),
        weights,
        zero,
        jnp.float32(jnp.inf),
        history,
    )
    last = jax.lax.while_loop(unfinished, advance, first)
    return last.kept, last.kept_step, last.kept_loss, last.history
