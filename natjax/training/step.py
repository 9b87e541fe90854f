"""The compiled training step, and the making of weights."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from natjax import spec
from natjax.layers.block import Block
from natjax.layers.precision import in_precision
from natjax.models.model import Model
from natjax.sharding import layout
from natjax.structs import Batch, Params, Term, Terms
from natjax.training.objectives import Objective
from natjax.training.optimizer import optimizer
from natjax.training.schedule import Memory


class State(NamedTuple):
    params: Params
    optimizer: Any


class Recipe(NamedTuple):
    """All that a step is compiled for, besides its shapes."""

    model: Model
    weight_decay: float
    precision: str
    mesh: Any
    memory: Memory = Memory()
    objective: Objective = Objective()
    teacher: Model | None = None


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
def fresh_state(recipe: Recipe, params: Params) -> State:
    state = State(params, optimizer(recipe.weight_decay, recipe.precision).init(params))
    return _laid_out(state, recipe, recipe.memory.shard_weights)


def total(terms: Terms) -> jax.Array:
    parts = [term.weight * term.total / jnp.maximum(term.tokens, 1) for term in terms.values()]
    return jnp.stack(parts).sum()


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def train_step(
    recipe: Recipe, state: State, teacher_params: Params | None, batch: Batch, clock: Clock
) -> tuple[State, tuple[Terms, jax.Array]]:
    """One update, with its loss terms and whether it was finite. If not, the state stays as it is.

    The batch's rows are sharded, and the compiler sums gradients across them.
    """
    gradients, terms = _gradients(recipe, state.params, teacher_params, batch, clock)
    is_finite = jnp.isfinite(total(terms) + optax.tree.norm(gradients))
    updates, moments = optimizer(recipe.weight_decay, recipe.precision).update(
        gradients, state.optimizer, state.params
    )
    stepped = State(optax.tree.add_scale(state.params, clock.rate, updates), moments)
    state = _laid_out(
        optax.tree.where(is_finite, stepped, state), recipe, recipe.memory.shard_weights
    )
    return state, _laid_out((terms, is_finite), recipe, False)


def _gradients(
    recipe: Recipe, params: Params, teacher_params: Params | None, batch: Batch, clock: Clock
) -> tuple[Params, Terms]:
    keys = jax.random.split(jax.random.fold_in(jax.random.key(clock.seed), clock.step))
    parts, teacher = recipe.memory.accumulate, None
    if recipe.teacher is not None and teacher_params is not None:
        teacher = recipe.teacher.bind({"params": in_precision(teacher_params, recipe.precision)})
    model = spec.rewrite(recipe.model, Block, rematerialize=recipe.memory.rematerialize)

    def terms_of(params: Params, batch: Batch, part: jax.Array | int) -> Terms:
        weights = _laid_out(in_precision(params, recipe.precision), recipe, False)
        rngs = {"dropout": jax.random.fold_in(keys[0], part), "noise": keys[1]}
        return recipe.objective(
            model.bind({"params": weights}, rngs=rngs), teacher, batch, clock.progress
        )

    def loss(params: Params, batch: Batch, part: Any, tokens: dict[str, Any]) -> tuple[Any, Terms]:
        terms = terms_of(params, batch, part)
        return total(
            {n: t._replace(tokens=tokens.get(n, t.tokens)) for n, t in terms.items()}
        ), terms

    gradient = jax.grad(loss, has_aux=True)
    if parts == 1:
        return gradient(params, batch, 0, {})

    # Every n-th row, so that each part stays spread over the devices.
    split = jax.tree.map(lambda a: a.reshape(-1, parts, *a.shape[1:]).swapaxes(0, 1), batch)
    # Each part is divided by the whole batch's counts. Only they are computed here.
    tokens = {name: term.tokens for name, term in terms_of(params, batch, 0).items()}

    def add(so_far: Params, own: tuple[Batch, jax.Array]) -> tuple[Params, Terms]:
        gradients, terms = gradient(params, *own, tokens)
        return _laid_out(
            optax.tree.add(so_far, gradients), recipe, recipe.memory.shard_weights
        ), terms

    gradients, each = jax.lax.scan(add, optax.tree.zeros_like(params), (split, jnp.arange(parts)))
    return gradients, {
        n: Term(t.total.sum(), tokens[n], jnp.mean(t.weight)) for n, t in each.items()
    }


def _laid_out(tree: Any, recipe: Recipe, split: bool) -> Any:
    return jax.lax.with_sharding_constraint(tree, layout(tree, recipe.mesh, split))
