import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from natjax.heads.softmax import Softmax
from natjax.latents.flow import Flow, Posterior
from natjax.latents.length import Length
from natjax.layers.block import Block
from natjax.layers.flow import Prior
from natjax.layers.transformer import Stack
from natjax.models.model import Encoder, Model
from natjax.models.parallel import Parallel
from natjax.structs import EOS, Batch
from natjax.training.step import complete

BLOCK = Block(8, 8, 2)
LATENT = Flow(Length(), Posterior(Stack(BLOCK, 1)), Prior(BLOCK, (2,)), channels=2, annealing=0.5)
MODEL = Model(Encoder(Stack(BLOCK, 1)), Parallel(Stack(BLOCK, 1), Softmax(), LATENT), vocabulary=7)
RNG = np.random.default_rng(0)
BATCH = Batch(*(np.c_[RNG.integers(4, 7, (64, 5)), np.full(64, EOS)] for _ in range(2)))


@pytest.fixture(scope="module")
def fresh():
    return complete(MODEL, {}, BATCH, 0)


def test_a_fresh_posterior_is_the_standard_normal(fresh):
    model = MODEL.bind({"params": fresh})
    source, latent = model.encode(BATCH.source_BxS), model.decoder.latent
    slots = latent.length.slots(None, source, jnp.full(64, 5), 6)
    mean, log_variance = latent.posterior(model.shared.tokens(BATCH.target_BxT), slots, source, 2)
    assert not mean.any() and not log_variance.any()


def test_the_first_phase_has_no_prior_and_the_second_keeps_its_weights(shaken):
    (warm_up, share), (last, rest) = MODEL.phases()
    assert (share, rest, last) == (0.05, 0.95, MODEL)
    before = jax.tree.map(jnp.float32, shaken(complete(warm_up, {}, BATCH, 0)))
    after = complete(MODEL, before, BATCH, 0)
    assert after["decoder"]["latent"].pop("prior")
    assert jax.tree.all(jax.tree.map(np.array_equal, before, after))


def test_the_kl_weight_rises_and_then_holds(fresh):
    terms = jax.jit(
        lambda at: MODEL.apply({"params": fresh}, BATCH, at, rngs={"noise": jax.random.key(0)})
    )
    assert [terms(at)["kl"].weight for at in (0.0, 0.25, 0.5, 1.0)] == [0, 0.5, 1, 1]


def test_the_importance_weighted_score_converges_to_the_integral_over_z(fresh, shaken):
    """A one-token target has a two-dimensional z, so p(y|x) can be summed on a grid."""
    params = jax.tree.map(jnp.float32, shaken(fresh, 0.08))
    source_1xS, target_1xT = BATCH.source_BxS[:1], np.array([[5, EOS]])
    axis = np.linspace(-7, 7, 71)
    grid = np.array(list(itertools.product(axis, axis)), "f")

    @jax.jit
    def both(params):
        model = MODEL.bind({"params": params})
        source, decoder, latent = model.encode(source_1xS), model.decoder, model.decoder.latent
        z = jnp.stack([grid, 0 * grid], 1)
        slots = latent.length.slots(None, source, jnp.ones(len(z), int), 2)
        states = decoder.states(latent._written(slots, z), source)
        likelihood = jax.nn.log_softmax(model.shared.logits(states[:, 0]))[:, 5]
        mass = latent.prior.log_density(z, slots, source) + 2 * np.log(axis[1] - axis[0])
        lengths, log_probs, _ = latent.length.distribution(source)
        integral = jax.nn.logsumexp(mass + likelihood) + log_probs.sum(where=lengths == 1)
        return (
            jax.nn.logsumexp(mass),
            integral,
            decoder.score(model.shared, source, target_1xT, 8000),
        )

    total_mass, integral, estimate = jax.device_get(both(params))
    assert total_mass == pytest.approx(0, abs=1e-3)
    assert estimate[0] == pytest.approx(integral, abs=0.05)
