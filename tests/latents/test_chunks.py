import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from natjax.data.chunking import Chunker
from natjax.heads.softmax import Softmax
from natjax.latents.chunks import MASK, Chunks
from natjax.latents.copy import Copy
from natjax.layers.block import Block
from natjax.layers.transformer import Stack
from natjax.models.model import Encoder, Model
from natjax.models.parallel import Parallel
from natjax.structs import EOS, PAD, Batch, Plan
from natjax.training.step import complete

BLOCK = Block(8, 8, 2)
A1, A2, B1, B2 = range(4, 8)
LATENT = Chunks(Stack(BLOCK, 1), Chunker(limit=2), copying=Copy(), counting=True, labels=("A", "B"))
MODEL = Model(Encoder(Stack(BLOCK, 1)), Parallel(Stack(BLOCK, 1), Softmax(), LATENT), vocabulary=9)
TAGS = np.array([[A1, B1, A1, EOS, PAD], [B2, PAD, A1, EOS, PAD]]).T
BATCH = Batch(np.array([[4, 5, EOS]]), np.array([[6, 7, 8, EOS, PAD]]), TAGS[None])


@pytest.fixture(scope="module")
def model(shaken):
    return MODEL.bind({"params": jax.tree.map(jnp.float32, shaken(complete(MODEL, {}, BATCH, 0)))})


def test_the_layout_has_a_slot_for_each_identifier_and_each_token(model):
    latent, source = model.decoder.latent, model.encode(BATCH.source_BxS)
    chunks = latent.parsed(BATCH, source.keys(jax.random.key(0)))
    assert chunks.tolist() == [[B2, A1, EOS, PAD, PAD]]
    assert latent.layout(chunks, 6).tolist() == [[B2, MASK, MASK, A1, MASK, PAD]]
    canvas, target, _, _ = latent.observe(model.shared, source, BATCH, jax.random.key(0), 0.0)
    assert canvas.mask_NxT.sum() == 3 + 2 and canvas.slot_NxT.tolist() == [[1, 2, 4, -1, -1]]
    assert target.tolist() == [[6, 7, 8, PAD, PAD]]


def test_a_random_limit_is_even_up_to_the_root_of_the_length():
    latent = LATENT.clone(random_limit=True, chunker=Chunker(limit=4)).bind({})
    tags = np.broadcast_to(np.arange(1, 5), (2000, 10, 4))  # each column names its limit
    batch = Batch(None, np.tile([5] * 9 + [EOS], (2000, 1)), tags)
    limits = Chunks.parsed.__wrapped__(latent, batch, jax.random.split(jax.random.key(0), 2000))[
        :, 0
    ]
    np.testing.assert_allclose(np.bincount(limits) / 2000, [0, 0.25, 0.25, 0.5], atol=0.04)


def test_the_parse_decoder_is_causal_and_the_token_decoder_is_not(model):
    decoder, source = model.decoder, model.encode(BATCH.source_BxS)
    chunks = np.array([[B2, A1, A1, EOS], [B2, A1, B1, EOS]])
    parse = decoder.latent.parse_states(source, chunks)
    assert np.array_equal(*parse[:, :3]) and not np.allclose(*parse[:, 3])
    plan = Plan(np.array([[7, 7]]), None, chunks[None])
    tokens = decoder.states(
        decoder.latent.expand(model.shared, source, plan, 8, None, None), source
    )
    assert not np.allclose(*tokens[:, 0])


def log_prior(latent, source, chunks):
    return Softmax().score(latent.parse_table, latent.parse_states(source, chunks), chunks)


@pytest.mark.parametrize("count", [1, 3])
def test_cached_steps_score_a_parse_as_teacher_forcing_does(model, count):
    latent, source = model.decoder.latent, model.encode(BATCH.source_BxS)
    plan = latent.propose(source, count)
    np.testing.assert_allclose(
        plan.log_prob_BxK[0], log_prior(latent, source, plan.choice_NxC), rtol=1e-4
    )
    assert (plan.length_BxK >= 2).all()
    assert (plan.length_BxK[0] == (latent.layout(plan.choice_NxC, 64) != PAD).sum(1)).all()


def test_the_score_converges_to_the_sum_over_all_parses(model):
    every = [
        c
        for n in (2, 3)
        for c in itertools.product(range(4, 8), repeat=n)
        if sum(1 + i % 2 for i in c) == 3
    ]
    chunks = np.array([[*parse, EOS, PAD, PAD][:5] for parse in every])

    @jax.jit
    def both(variables):
        model = MODEL.bind(variables)
        decoder, source = model.decoder, model.encode(BATCH.source_BxS)
        canvas, target = decoder.latent._read(
            model.shared, source, chunks, BATCH[1].repeat(len(every), 0)
        )
        joint = decoder.head.score(model.shared, decoder.states(canvas, source), target)
        joint += log_prior(decoder.latent, source, chunks)
        return jax.nn.logsumexp(joint), decoder.score(model.shared, source, BATCH[1], 4000)[0]

    np.testing.assert_allclose(*both(model.variables), atol=0.1)
