import itertools

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from natjax.heads.softmax import Softmax
from natjax.latents.copy import Copy
from natjax.latents.length import Length
from natjax.layers.block import Block
from natjax.layers.transformer import Stack
from natjax.models.model import Encoder, Model
from natjax.models.parallel import Parallel
from natjax.search.parallel import LengthBeam
from natjax.structs import EOS, PAD, Batch, closed
from natjax.training.step import complete


@given(st.lists(st.integers(4, 6), min_size=7, max_size=7))
def test_collapsing_keeps_one_token_of_each_run_unless_real_text_doubles_it(words):
    runs = [[*run] if word == 6 else [word] for word, run in itertools.groupby(words)]
    expected = [*itertools.chain(*runs), EOS]
    tokens = np.array([words])
    found, origin = closed(tokens, ~Model(None, None, doubles=(6,)).stutters(tokens), np.arange(7))
    assert found[0].tolist() == expected + [PAD] * (8 - len(expected))
    assert [words[slot] for slot in origin[0, : len(expected) - 1]] == expected[:-1]


def test_a_merging_length_beam_has_the_plain_ones_candidates_without_their_runs():
    block, ids = Block(8, 8, 2), np.array([[4, 4, 5, 5, 5, EOS]])
    decoder = Parallel(Stack(block, 1), Softmax(), Length(copying=Copy()))
    model = Model(Encoder(Stack(block, 1)), decoder, vocabulary=7)

    def candidates(params, search):
        bound = model.bind({"params": params})
        plan = search.plan(bound, source := bound.encode(ids))
        return search.fill(bound, None, source, plan, 26).tokens_BxKxT[0]

    params = complete(model, {}, Batch(ids, ids), 0)
    plain, merged = (
        jax.jit(candidates, static_argnums=1)(params, LengthBeam(25, merge=merge)).tolist()
        for merge in (False, True)
    )
    assert plain != merged
    for before, after in zip(plain, merged, strict=True):
        assert [t for t in after if t != PAD] == [
            t for t, _ in itertools.groupby(before) if t != PAD
        ]
