"""Greedy search, beam search and sampling for an autoregressive decoder."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp

from natjax.beam import Step, beam_search, greedy_search
from natjax.errors import require_positive
from natjax.layers.embedding import Embedding
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Model
from natjax.search.base import Candidate, Search, limits
from natjax.spec import part
from natjax.structs import PAD, Hypotheses, Plan, Source, for_candidates, highest

_NOT_DRAWN = 1e3


@part
@dataclass(frozen=True)
class Greedy(Search):
    decoder = LeftToRight

    def fill(
        self, model: Model, teacher: Model | None, source: Source, plan: Plan | None, width: int
    ) -> Hypotheses:
        limit_B, most = limits(model, source)
        rows = len(limit_B) * self.candidates
        embedding = self.writing(model, source)
        cache, step = model.decoder.start(embedding, source, rows, most)
        found = self.run(self.steps(step, source), cache, limit_B, most)
        chosen_NxT = embedding.ids(found.tokens_BxKxT).reshape(rows, most)
        tokens_NxT = model.head.completed(
            embedding, chosen_NxT, lambda: model.decoder.states(embedding, source, chosen_NxT)
        )
        return found._replace(tokens_BxKxT=tokens_NxT.reshape(found.tokens_BxKxT.shape))

    def writing(self, model: Model, source: Source) -> Embedding:
        return model.shortlisted(source)

    def steps(self, step: Step, source: Source) -> Step:
        return step

    def run(self, step: Step, state: Any, limit_B: jax.Array, width: int) -> Hypotheses:
        return greedy_search(step, state, limit_B, width)

    def _with_candidates(self, model: Model, count: int) -> Search:
        return Beam(count)

    def passes(self, model: Model, candidate: Candidate) -> int:
        return len(candidate.ids)


@part
@dataclass(frozen=True)
class Beam(Greedy):
    beams: int = 4
    length_penalty: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "beams")

    @property
    def candidates(self) -> int:
        return self.beams

    def _with_candidates(self, model: Model, count: int) -> Search:
        return replace(self, beams=count)

    def run(self, step: Step, state: Any, limit_B: jax.Array, width: int) -> Hypotheses:
        return beam_search(step, state, limit_B, width, self.beams, self.length_penalty)


@part
@dataclass(frozen=True)
class Sample(Greedy):
    """Draw each token. A draw depends on the seed and the sentence, and not on its neighbours."""

    samples: int = 1
    temperature: float = 1.0
    top_k: int | None = None  # draw from only so many of the likeliest pieces
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "samples", "temperature", "top_k")

    @property
    def candidates(self) -> int:
        return self.samples

    def _with_candidates(self, model: Model, count: int) -> Search:
        return replace(self, samples=count)

    def writing(self, model: Model, source: Source) -> Embedding:
        return model.shared  # a shortlist would cut off the tail

    def steps(self, step: Step, source: Source) -> Step:
        keys_B = source.keys(jax.random.key(self.seed))
        keys_N = jax.vmap(jax.random.split, (0, None))(keys_B, self.samples).ravel()

        def drawing(state: Any, previous_N: jax.Array, t: jax.Array) -> tuple[jax.Array, Any]:
            log_probs_NxV, state = step(state, previous_N, t)
            logits_NxV, pieces = log_probs_NxV / self.temperature, log_probs_NxV.shape[1]
            if self.top_k:
                least_Nx1 = highest(logits_NxV, min(self.top_k, pieces))[0][:, -1:]
                logits_NxV = jnp.where(logits_NxV < least_Nx1, -jnp.inf, logits_NxV)
            own_N = jax.vmap(jax.random.fold_in, (0, None))(keys_N, t)
            drawn_Nx1 = jax.vmap(jax.random.categorical)(own_N, logits_NxV)[:, None]
            # Only the drawn piece keeps its score, so that is the one a greedy step takes.
            return log_probs_NxV - _NOT_DRAWN * (jnp.arange(pieces) != drawn_Nx1), state

        return drawing

    def run(self, step: Step, state: Any, limit_B: jax.Array, width: int) -> Hypotheses:
        limit_N = for_candidates(limit_B, len(limit_B) * self.samples)
        tokens, score = greedy_search(step, state, limit_N, width)[:2]
        # An EOS that the limit forced was not drawn.
        is_cut = (tokens != PAD).sum(-1) == limit_N[:, None]
        score += _NOT_DRAWN * (is_cut & (score < -_NOT_DRAWN))
        return Hypotheses(tokens.reshape(len(limit_B), -1, width), score.reshape(len(limit_B), -1))
