"""One pass of a parallel decoder, and the ways to choose among several."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from natjax.errors import require, require_positive
from natjax.heads.base import PerSlot
from natjax.latents.fertility import Fertility
from natjax.models.model import Model
from natjax.models.parallel import Parallel
from natjax.search.base import Candidate, Search
from natjax.search.rescoring import reranked
from natjax.spec import part
from natjax.structs import EOS, PAD, Hypotheses, Plan, Source, closed, for_candidates


class _Pass(NamedTuple):
    tokens_NxT: jax.Array  # closed by one EOS
    log_prob_N: jax.Array  # of the plan and of the tokens in its slots


def _merged(model: Model, tokens: jax.Array) -> jax.Array:
    return closed(tokens, (tokens > EOS) & ~model.stutters(tokens), tokens)[0][..., :-1]


@part
@dataclass(frozen=True)
class Argmax(Search):
    """The likeliest plan, the rest of the latent without noise, and each slot's best token."""

    decoder = Parallel
    head = PerSlot
    plans = True

    def _with_candidates(self, model: Model, count: int) -> Search | None:
        return LengthBeam(lengths=1, temperature=1.0).widened(model, count)

    def plan(self, model: Model, source: Source) -> Plan:
        return model.decoder.latent.propose(source, 1)

    def fill(
        self, model: Model, teacher: Model | None, source: Source, plan: Plan | None, width: int
    ) -> Hypotheses:
        assert plan is not None
        tokens_NxT = self._one_pass(model, source, plan, width).tokens_NxT
        return Hypotheses(tokens_NxT[:, None], plan.log_prob_BxK)

    def explain(
        self, model: Model, source: Sequence[str], output: Sequence[str], candidate: Candidate
    ) -> dict[str, Any]:
        return model.decoder.latent.explain(source, output, candidate.choice)

    def passes(self, model: Model, candidate: Candidate) -> int:
        return 1 + self.needs_teacher + model.decoder.latent.passes(candidate.choice)

    def _noise(self, source: Source) -> tuple[jax.Array, jax.Array]:
        """Each row's key and temperature."""
        return source.keys(jax.random.key(0)), jnp.zeros(len(source.ids_BxS))

    def _one_pass(self, model: Model, source: Source, plan: Plan, width: int) -> _Pass:
        decoder, embedding = model.decoder, model.shared
        canvas = decoder.latent.expand(embedding, source, plan, width, *self._noise(source))
        states = decoder.states(canvas, source)
        best_NxT = model.head.predict(model.shortlisted(source), states, decoder.latent.writes_eos)
        best_NxT = jnp.where(canvas.written_NxT, best_NxT, PAD)
        log_prob_N = plan.log_prob_BxK.ravel() + model.head.score(embedding, states, best_NxT)
        tokens_NxT = jnp.maximum(best_NxT, EOS)
        is_end = tokens_NxT == EOS
        return _Pass(jnp.where(is_end.cumsum(-1) > is_end, PAD, tokens_NxT), log_prob_N)


@part
@dataclass(frozen=True)
class Collapsed(Argmax):
    """Argmax, with each run of one token reduced to a single one, as Lee et al. (2018) decode."""

    def _with_candidates(self, model: Model, count: int) -> None:
        """A length beam would bring the repeats back."""

    def fill(
        self, model: Model, teacher: Model | None, source: Source, plan: Plan | None, width: int
    ) -> Hypotheses:
        found = super().fill(model, teacher, source, plan, width)
        return found._replace(tokens_BxKxT=_merged(model, found.tokens_BxKxT))


@part
@dataclass(frozen=True)
class Average(Argmax):
    """Each source token's expected fertility in place of its likeliest (Gu et al. 2018)."""

    def check(self, model: Model) -> None:
        super().check(model)
        latent = model.decoder.latent
        require(
            isinstance(latent, Fertility),
            f"The search Average needs a Fertility latent, not {type(latent).__name__}.",
        )

    def plan(self, model: Model, source: Source) -> Plan:
        return model.decoder.latent.average(source)


@part
@dataclass(frozen=True)
class LengthBeam(Argmax):
    """Decode `samples` latents at each of the best `lengths`; keep the best score per token.

    The first latent of each length has no noise, so argmax's output is a candidate. Here the score
    is the decoder's own, from the pass that wrote the candidate.
    """

    lengths: int = 5
    samples: int = 1
    temperature: float = 0.5
    length_penalty: float = 1.0
    seed: int = 0
    merge: bool = field(default=False, kw_only=True)  # each candidate's repeats, before the choice

    def __post_init__(self) -> None:
        require_positive(self, "lengths", "samples")
        require(self.temperature >= 0, f"temperature must be at least 0, not {self.temperature}.")

    @property
    def candidates(self) -> int:
        return self.lengths * self.samples

    def _with_candidates(self, model: Model, count: int) -> Search:
        if isinstance(model.decoder.latent, Fertility):  # which sets the length
            return replace(self, samples=count)
        return replace(self, lengths=-(-count // self.samples))

    def plan(self, model: Model, source: Source) -> Plan:
        latent = model.decoder.latent
        plan = jax.tree.map(
            lambda array: jnp.repeat(array, self.samples, 1), latent.propose(source, self.lengths)
        )
        return latent.vary(source, plan, *self._noise(source))

    def fill(
        self, model: Model, teacher: Model | None, source: Source, plan: Plan | None, width: int
    ) -> Hypotheses:
        assert plan is not None
        written = self._one_pass(model, source, plan, width)
        if self.merge:
            written = written._replace(tokens_NxT=_merged(model, written.tokens_NxT))
        found = Hypotheses(
            written.tokens_NxT.reshape(-1, self.candidates, width), plan.log_prob_BxK
        )
        return reranked(found, self.judge(model, teacher, source, written), self.length_penalty)

    def judge(
        self, model: Model, teacher: Model | None, source: Source, written: _Pass
    ) -> jax.Array:
        return written.log_prob_N

    def _noise(self, source: Source) -> tuple[jax.Array, jax.Array]:
        candidate_N = jnp.tile(jnp.arange(self.candidates), len(source.ids_BxS))
        keys_N = for_candidates(source.keys(jax.random.key(self.seed)), len(candidate_N))
        spread_N = jnp.where(candidate_N % self.samples > 0, self.temperature, 0)
        return jax.vmap(jax.random.fold_in)(keys_N, candidate_N), spread_N


@part
@dataclass(frozen=True)
class NoisyParallel(LengthBeam):
    """NPD (Gu et al. 2018): the teacher scores the candidates, all in one teacher-forced pass."""

    samples: int = 3

    @property
    def needs_teacher(self) -> bool:
        return True

    def judge(
        self, model: Model, teacher: Model | None, source: Source, written: _Pass
    ) -> jax.Array:
        assert teacher is not None
        return teacher.score(source.ids_BxS, written.tokens_NxT, source.context)


@part
@dataclass(frozen=True)
class ImportanceWeighted(LengthBeam):
    """IWD (Ma et al. 2019): the model scores its candidates, each by `draws` posterior samples."""

    samples: int = 3
    draws: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "draws")

    def judge(
        self, model: Model, teacher: Model | None, source: Source, written: _Pass
    ) -> jax.Array:
        assert isinstance(model.decoder, Parallel)
        return model.decoder.score(model.shared, source, written.tokens_NxT, self.draws)

    def passes(self, model: Model, candidate: Candidate) -> int:
        return super().passes(model, candidate) + 1
