import jax
import jax.numpy as jnp
import numpy as np
import pytest

from natjax.heads.softmax import Softmax
from natjax.latents.copy import Copy
from natjax.latents.length import Length
from natjax.layers.actions import ActingBlock
from natjax.layers.block import Block
from natjax.layers.transformer import Stack
from natjax.models.fused import Fused
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Encoder, Model
from natjax.search.left_to_right import Beam, Greedy
from natjax.structs import BOS, Batch
from natjax.training.step import complete

BLOCK = Block(8, 8, 2)
FUSED = Fused(Stack(BLOCK, 1), Softmax(), Stack(BLOCK, 1), Length(reach=2, copying=Copy()), 2.0)
ACTING = LeftToRight(Stack(ActingBlock(8, 8, 2, actions=3), 1), Softmax())
BATCH = Batch(np.array([[4, 5, 6, 7, 3]]), np.array([[8, 7, 6, 3]]))


def made(decoder, shaken):
    model = Model(Encoder(Stack(BLOCK, 1)), decoder, vocabulary=9, stretch=1.0)
    shapes = complete.eval_shape(model, {}, BATCH, 0)
    return model, shaken(jax.tree.map(lambda like: np.zeros(like.shape), shapes), 0.7)


@pytest.mark.parametrize("decoder", [FUSED, ACTING])
def test_steps_that_never_see_the_future_match_teacher_forcing(decoder, shaken):
    model, params = made(decoder, shaken)

    @jax.jit
    def both(params):
        bound = model.bind({"params": params})
        source, target = bound.encode(BATCH.source_BxS), jnp.array(BATCH.target_BxT)
        cache, step = bound.decoder.start(bound.shared, source, 1, 4)
        previous = jnp.append(BOS, target[0, :-1])[:, None]
        steps = jax.lax.scan(lambda c, at: step(c, *at)[::-1], cache, (previous, jnp.arange(4)))[1]
        forced = bound.decoder.states(bound.shared, source, target)
        return steps[:, 0], bound.head.log_probs(bound.shared, forced)[0]

    seen = set()
    for difference in (-2, 0, 2):  # a bottom shorter than the target, as long, and longer
        if decoder is FUSED:
            bias = 1e3 * (np.arange(-2, 3) == difference)
            params["decoder"]["latent"]["classifier"]["bias"] = bias
        steps, forced = both(params)
        np.testing.assert_allclose(steps, forced, atol=1e-4)
        seen.add(float(steps[0, 4]))
    assert len(seen) == (3 if decoder is FUSED else 1)


def test_a_beam_of_one_is_greedy_and_wider_beams_score_what_they_wrote(shaken):
    model, params = made(FUSED, shaken)

    @jax.jit
    def run(params):
        bound = model.bind({"params": params})
        source = bound.encode(np.array([[4, 5, 6, 3], [8, 3, 0, 0]]))
        found = [s.fill(bound, None, source, None, 0) for s in (Greedy(), Beam(1, 0), Beam(3, 0))]
        return found, bound.score(source.ids_BxS, found[2].tokens_BxKxT.reshape(6, -1))

    (greedy, one, three), scores = run(params)
    assert (greedy.tokens_BxKxT == one.tokens_BxKxT).all()
    np.testing.assert_allclose(three.score_BxK.ravel(), scores, rtol=1e-4)
