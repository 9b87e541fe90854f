"""One pass of a parallel decoder, and two ways to choose among several (Ma et al. 2019)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from natjax.errors import require, require_positive
from natjax.models.model import Model
from natjax.models.parallel import Parallel
from natjax.search.base import Search
from natjax.spec import part
from natjax.structs import EOS, PAD, Hypotheses, Plan, Source, for_candidates


@part
@dataclass(frozen=True)
class Argmax(Search):
    """The likeliest length, the latent at the centre of its prior, and each slot's best token."""

    decoder = Parallel
    plans = True

    def plan(self, model: Model, source: Source) -> Plan:
        return model.decoder.latent.propose(source, 1)

    def fill(
        self, model: Model, teacher: Model | None, source: Source, plan: Plan | None, width: int
    ) -> Hypotheses:
        assert plan is not None
        tokens_NxT = _one_pass(model, source, plan, width, jnp.zeros(1), 0)
        return Hypotheses(tokens_NxT[:, None], plan.log_prob_BxK)


@dataclass(frozen=True)
class _Rescore(Argmax):
    """Decode `samples` latents at each of the best `lengths`; keep the best score per token.

    The first latent of each length is the prior's centre, so argmax's output is a candidate.
    """

    lengths: int = 5
    samples: int = 3
    temperature: float = 0.5
    length_penalty: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "lengths", "samples")
        require(self.temperature >= 0, f"temperature must be at least 0, not {self.temperature}.")

    @property
    def candidates(self) -> int:
        return self.lengths * self.samples

    def plan(self, model: Model, source: Source) -> Plan:
        return model.decoder.latent.propose(source, self.lengths)

    def fill(
        self, model: Model, teacher: Model | None, source: Source, plan: Plan | None, width: int
    ) -> Hypotheses:
        assert plan is not None
        spread_R = jnp.where(jnp.arange(self.samples) > 0, self.temperature, 0)
        tokens_NxT = _one_pass(model, source, plan, width, spread_R, self.seed)
        length_N = (tokens_NxT != PAD).sum(-1)
        score_N = self.judge(model, teacher, source, tokens_NxT) / length_N**self.length_penalty
        shape = -1, self.candidates
        return Hypotheses(tokens_NxT.reshape(*shape, width), score_N.reshape(shape))

    def judge(
        self, model: Model, teacher: Model | None, source: Source, tokens_NxT: jax.Array
    ) -> jax.Array:
        raise NotImplementedError


@part
@dataclass(frozen=True)
class NoisyParallel(_Rescore):
    """NPD: the teacher scores the candidates, all in one teacher-forced pass."""

    @property
    def needs_teacher(self) -> bool:
        return True

    def judge(
        self, model: Model, teacher: Model | None, source: Source, tokens_NxT: jax.Array
    ) -> jax.Array:
        assert teacher is not None
        return teacher.score(source.ids_BxS, tokens_NxT)

    def passes(self, length: int) -> int:
        return 2


@part
@dataclass(frozen=True)
class ImportanceWeighted(_Rescore):
    """IWD: the model scores its own candidates, with `draws` posterior samples each."""

    draws: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "draws")

    def judge(
        self, model: Model, teacher: Model | None, source: Source, tokens_NxT: jax.Array
    ) -> jax.Array:
        assert isinstance(model.decoder, Parallel)
        return model.decoder.score(model.shared, source, tokens_NxT, self.draws)

    def passes(self, length: int) -> int:
        return 2


def _one_pass(
    model: Model, source: Source, plan: Plan, width: int, spread_R: jax.Array, seed: int
) -> jax.Array:
    """Tokens [N, T] for every planned length at each of R temperatures, closed by one EOS."""
    decoder = model.decoder
    length_N = jnp.repeat(plan.length_BxK.ravel(), len(spread_R))
    rows = len(length_N)
    candidate_N = jnp.arange(rows) % (rows // len(source.ids_BxS))
    keys_N = for_candidates(source.keys(jax.random.key(seed)), rows)
    keys_N = jax.vmap(jax.random.fold_in)(keys_N, candidate_N)
    canvas = decoder.latent.expand(source, length_N, width, keys_N, jnp.resize(spread_R, (rows,)))

    best_NxT = decoder.head.predict(model.shared, decoder.states(canvas, source))
    tokens_NxT = jnp.where(canvas.mask_NxT, best_NxT, EOS)
    is_end = tokens_NxT == EOS
    return jnp.where(is_end.cumsum(-1) > is_end, PAD, tokens_NxT)
