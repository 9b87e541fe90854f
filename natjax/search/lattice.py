"""Reading translations off the slots of a CTC or DA-Transformer decoder, after its one pass."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp

from natjax.errors import require_positive
from natjax.heads.ctc import Ctc, is_written
from natjax.heads.dag import Dag, trace, walk
from natjax.models.model import Model
from natjax.models.parallel import Parallel
from natjax.search.base import Search, limits
from natjax.spec import part
from natjax.structs import BLANK, EOS, IMPOSSIBLE, Hypotheses, Plan, Source, closed


@dataclass(frozen=True)
class _OverLattice(Search):
    decoder = Parallel

    def fill(
        self, model: Model, teacher: Model | None, source: Source, plan: Plan | None, width: int
    ) -> Hypotheses:
        canvas = model.decoder.latent.slots(source)
        return self.read(model, source, model.decoder.states(canvas, source), canvas.mask_NxT)

    def read(self, model: Model, source: Source, states: jax.Array, mask: jax.Array) -> Hypotheses:
        raise NotImplementedError


@part
@dataclass(frozen=True)
class BestLabels(_OverLattice):
    """CTC's argmax. Each further path is the same but for one slot, which takes its second best."""

    head = Ctc
    origins = "slots"

    paths: int = 1
    length_bias: float = 0.0  # added to the calibrated one; more makes the output longer

    def __post_init__(self) -> None:
        require_positive(self, "paths")

    @property
    def candidates(self) -> int:
        return self.paths

    def _with_candidates(self, model: Model, count: int) -> Search:
        return replace(self, paths=count)

    def read(self, model: Model, source: Source, states: jax.Array, mask: jax.Array) -> Hypotheses:
        embedding = model.shortlisted(source)
        best = model.head.best(embedding, states, min(self.paths, 2), self.length_bias)
        labels, log_probs = (jnp.moveaxis(array, -1, 1) for array in best)
        labels_BxKxL, score_BxK = nearest_alignments(labels, log_probs, mask, self.paths)
        tokens, origin = closed(labels_BxKxL, is_written(labels_BxKxL), jnp.arange(mask.shape[1]))
        return Hypotheses(tokens, score_BxK, origin)


def nearest_alignments(
    labels_Bx2xL: jax.Array, log_probs_Bx2xL: jax.Array, mask_BxL: jax.Array, count: int
) -> tuple[jax.Array, jax.Array]:
    """The best alignment, then those that differ from it in one slot and in their output."""
    labels_Bx2xL = jnp.where(mask_BxL[:, None], labels_Bx2xL, BLANK)
    best_Bx1xL, score_Bx1 = (
        labels_Bx2xL[:, :1],
        log_probs_Bx2xL[:, :1].sum(-1, where=mask_BxL[:, None]),
    )
    if count == 1:
        return best_Bx1xL, score_Bx1
    # A slot's two neighbours are all that its part in the output depends on.
    padded = jnp.pad(best_Bx1xL, [(0, 0), (0, 0), (1, 1)], constant_values=BLANK)
    windows = jnp.stack(jnp.broadcast_arrays(padded[..., :-2], labels_Bx2xL, padded[..., 2:]), -1)
    outputs, _ = closed(windows, is_written(windows), windows)
    matters_BxL = (outputs[:, 0] != outputs[:, 1]).any(-1)
    cost_BxL = jnp.where(matters_BxL, log_probs_Bx2xL[:, 1] - log_probs_Bx2xL[:, 0], IMPOSSIBLE)
    cost_BxL = jnp.pad(cost_BxL, [(0, 0), (0, count)], constant_values=IMPOSSIBLE)
    cost_BxK, slot_BxK = jax.lax.top_k(cost_BxL, count - 1)
    flipped = jnp.arange(mask_BxL.shape[1]) == slot_BxK[..., None]
    others_BxKxL = jnp.where(flipped, labels_Bx2xL[:, 1:], best_Bx1xL)
    return jnp.hstack([best_Bx1xL, others_BxKxL]), jnp.hstack([score_Bx1, score_Bx1 + cost_BxK])


@dataclass(frozen=True)
class _OverGraph(_OverLattice):
    head = Dag
    origins = "vertices"

    def read(self, model: Model, source: Source, states: jax.Array, mask: jax.Array) -> Hypotheses:
        token_BxL, log_prob_BxL = model.head.best(model.shortlisted(source), states, mask)
        links = model.head.links(states, mask)
        path_BxKxT, score_BxK = self.follow(links, log_prob_BxL, mask, *limits(model, source))
        on_path = jnp.take_along_axis(token_BxL[:, None], path_BxKxT, -1)
        tokens, origin = closed(on_path, (on_path > EOS) & ~model.stutters(on_path), path_BxKxT)
        return Hypotheses(tokens, score_BxK, origin)

    def follow(
        self, links: jax.Array, best_BxL: jax.Array, mask: jax.Array, limit_B: jax.Array, most: int
    ) -> tuple[jax.Array, jax.Array]:
        """Paths [B, K, T] from after the first vertex, which stay at the last; and their scores."""
        raise NotImplementedError


@part
@dataclass(frozen=True)
class Lookahead(_OverGraph):
    """From each vertex, the link that is best together with the token that it leads to."""

    beta: float = 1.0  # the token's weight; 0 is the paper's greedy search

    def _with_candidates(self, model: Model, count: int) -> Search:
        return Viterbi(lengths=count)

    def follow(
        self, links: jax.Array, best_BxL: jax.Array, mask: jax.Array, limit_B: jax.Array, most: int
    ) -> tuple[jax.Array, jax.Array]:
        vertices, last_Bx1 = mask.shape[1], jnp.maximum(mask.sum(-1, keepdims=True) - 1, 0)
        next_BxL = jax.lax.top_k(links + self.beta * best_BxL[:, None], 1)[1][..., 0]
        gain_BxL = jnp.take_along_axis(links + best_BxL[:, None], next_BxL[..., None], -1)[..., 0]
        is_end = jnp.arange(vertices) >= last_Bx1
        jump_BxL, path_BxT = jnp.where(is_end, last_Bx1, next_BxL), jnp.zeros_like(last_Bx1)
        # The jumps double in length each time, so the path takes log L steps and no loop.
        while path_BxT.shape[1] < max(vertices, 2):
            path_BxT = jnp.hstack([path_BxT, jnp.take_along_axis(jump_BxL, path_BxT, 1)])
            jump_BxL = jnp.take_along_axis(jump_BxL, jump_BxL, 1)
        gain_BxT = jnp.take_along_axis(jnp.where(is_end, 0, gain_BxL), path_BxT, 1)
        return path_BxT[:, None, 1:vertices], gain_BxT.sum(-1, keepdims=True)


@part
@dataclass(frozen=True)
class Viterbi(_OverGraph):
    """Joint Viterbi (Shao, Ma and Feng 2022, arXiv:2210.05193): the best path of each length."""

    lengths: int = 1
    length_penalty: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "lengths")

    @property
    def candidates(self) -> int:
        return self.lengths

    def _with_candidates(self, model: Model, count: int) -> Search:
        return replace(self, lengths=count)

    def follow(
        self, links: jax.Array, best_BxL: jax.Array, mask: jax.Array, limit_B: jax.Array, most: int
    ) -> tuple[jax.Array, jax.Array]:
        steps_T = jnp.arange(1, max(min(most, mask.shape[1]), self.lengths) + 1)
        reached = walk(links, jnp.broadcast_to(best_BxL, (len(steps_T), *mask.shape)), jnp.max)
        total_BxT = reached[:, jnp.arange(len(mask)), mask.sum(-1) - 1].T
        legal_BxT = (total_BxT > IMPOSSIBLE / 2) & (steps_T <= limit_B[:, None])
        score_BxT = jnp.where(legal_BxT, total_BxT / steps_T**self.length_penalty, IMPOSSIBLE)
        score_BxK, index_BxK = jax.lax.top_k(score_BxT, self.lengths)
        return trace(reached, links, steps_T[index_BxK], mask), score_BxK
