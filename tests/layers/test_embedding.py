import jax
import jax.numpy as jnp
import numpy as np

from natjax.layers.embedding import Embedding


def test_a_sampled_output_layer_has_the_targets_pieces_and_an_unbiased_sum():
    rng = np.random.default_rng(0)
    table, state = jnp.array(rng.normal(size=(50, 4)) / 2), rng.normal(size=4)
    whole, target = Embedding(table, table), np.array([[7, 41, 7], [30, 3, 0]])

    @jax.jit
    @jax.vmap
    def draw(key):
        sample = whole.sampled(target, key, spare=6)
        return sample.ids_V, sample.normaliser(state), sample.top(sample.logits(state))[1]

    ids, normalisers, best = map(np.array, draw(jax.random.split(jax.random.key(0), 4000)))
    assert all(row[:4] == [0, 1, 2, 3] and {7, 30, 41} < set(row) for row in ids.tolist())
    assert (best[:, 0] == ids[range(4000), np.array(table @ state)[ids].argmax(-1)]).all()
    np.testing.assert_allclose(np.exp(normalisers).mean(), np.exp(table @ state).sum(), rtol=0.02)
