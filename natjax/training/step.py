"""The compiled training step, and the making of weights."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from natjax.layers.products import in_precision
from natjax.models.model import Model
from natjax.structs import Batch, Params, Terms
from natjax.training.optimizer import optimizer


class State(NamedTuple):
    params: Params
    optimizer: Any


class Clock(NamedTuple):
    """All that changes from step to step. It is traced, so nothing recompiles."""

    seed: Any
    step: Any
    rate: Any
    progress: Any


@partial(jax.jit, static_argnums=0)
def complete(model: Model, params: Params, batch: Batch, seed: int) -> Params:
    """Keep `params` and create the weights they lack, on a real batch, which actnorm needs."""
    rngs = dict(zip(("params", "noise"), jax.random.split(jax.random.key(seed)), strict=True))
    _, variables = model.apply({"params": params}, batch, 0.0, rngs=rngs, mutable=["params"])
    return dict(variables["params"])


@partial(jax.jit, static_argnums=0)
def fresh_state(weight_decay: float, params: Params) -> State:
    return State(params, optimizer(weight_decay).init(params))


def objective(terms: Terms) -> jax.Array:
    parts = [term.weight * term.total / jnp.maximum(term.tokens, 1) for term in terms.values()]
    return jnp.stack(parts).sum()


@partial(jax.jit, static_argnums=(0, 1, 2), donate_argnums=3)
def train_step(
    model: Model, weight_decay: float, precision: str, state: State, batch: Batch, clock: Clock
) -> tuple[State, Terms]:
    """One update. The batch's rows are sharded, and the compiler sums gradients across them."""
    keys = jax.random.split(jax.random.fold_in(jax.random.key(clock.seed), clock.step))

    def loss(params: Params) -> tuple[jax.Array, Terms]:
        variables = {"params": in_precision(params, precision)}
        rngs = {"dropout": keys[0], "noise": keys[1]}
        terms: Any = model.apply(variables, batch, clock.progress, rngs=rngs)
        return objective(terms), terms

    gradients, terms = jax.grad(loss, has_aux=True)(state.params)
    updates, moments = optimizer(weight_decay).update(gradients, state.optimizer, state.params)
    return State(optax.tree.add_scale(state.params, clock.rate, updates), moments), terms
