import json
import os
import shutil

import jax
import numpy as np
import pytest

from natjax import UserError
from natjax.layers.bert import Bert
from natjax.layers.block import Block
from natjax.layers.consulting import ConsultingDecoderBlock, ConsultingEncoderBlock
from natjax.pipeline.cache import Cache
from natjax.pipeline.runner import Run
from natjax.pipeline.stages import consult
from natjax.structs import Batch, Source

RNG = np.random.default_rng(0)
X, VISIBLE = RNG.normal(size=(1, 3, 8)), np.ones((1, 1, 3), bool)
CONTEXT = Source(np.array([[2, 5, 3, 0]]), RNG.normal(size=(1, 4, 12)))
SOURCE = Source(np.array([[4, 3]]), RNG.normal(size=(1, 2, 8)), CONTEXT)


@pytest.mark.parametrize("kind", [ConsultingEncoderBlock, ConsultingDecoderBlock])
def test_without_berts_branch_a_block_is_the_plain_one_and_decoding_is_the_mean(kind, monkeypatch):
    block, is_decoder = kind(8, 8, 2, bert_width=12), kind is ConsultingDecoderBlock
    w = jax.tree.map(lambda a: a[0], block.weights(jax.random.key(0), 1, 8))

    def output(share=None, **changes):
        if share is not None:
            monkeypatch.setattr(kind, "share", lambda self, key: share)
        return block(w | changes, X, VISIBLE, SOURCE if is_decoder else CONTEXT)

    linear = {"ffn_out": 0 * w["ffn_out"]}
    decoding = output(**linear)
    np.testing.assert_allclose(decoding, (output(0, **linear) + output(1, **linear)) / 2, atol=1e-5)
    plain = Block(8, 8, 2)(w, X, VISIBLE, SOURCE if is_decoder else None)
    np.testing.assert_allclose(output(0), plain, atol=1e-5)
    assert abs(output(1) - plain).max() > 0.01


def test_drop_net_takes_each_branch_alone_at_half_its_rate():
    block = ConsultingEncoderBlock(8, 8, 2, drop_net=0.6)
    shares = jax.vmap(block.share)(jax.random.split(jax.random.key(0), 4000))
    assert [np.mean(shares == s) for s in (0, 0.5, 1)] == pytest.approx([0.3, 0.4, 0.3], abs=0.03)


def test_states_from_the_disk_are_those_that_bert_gives_each_batch(toy_bert, tmp_path, monkeypatch):
    run = Run.resolve("bert_fused", settings=[f"model.encoder.bert={toy_bert}"])
    stage, found = run.experiment.train(run.data).consulted, []
    for share in (0.5, 0):
        monkeypatch.setattr(consult, "DISK_SHARE", share)
        folder = (cache := Cache(tmp_path / str(share))).build(stage)
        assert (folder / "states.npy").exists() == bool(share)
        batch = Batch(np.zeros((4, 24), int), None)
        context = stage.feed(cache, 0)(batch, np.array([7, 900, 3]), 0).context
        found.append(context.memory_BxSxD[context.mask_BxS])
    np.testing.assert_allclose(*found, atol=0.02)
    assert found[0].std() > 0.5


def test_another_kind_of_model_is_refused(toy_bert, tmp_path):
    folder = shutil.copytree(toy_bert, tmp_path / "bert")
    (folder / "config.json").write_text(json.dumps({"model_type": "roberta", "hidden_act": "gelu"}))
    with pytest.raises(UserError, match="not a plain BERT"):
        Bert.load(str(folder))
    (folder / "tokenizer.json").unlink()
    with pytest.raises(UserError, match="needs config"):
        Bert.load(str(folder))


def test_our_states_are_those_of_the_transformers_library(toy_bert):
    """NATJAX_TEST_BERT names a real BERT's folder to check in place of the toy."""
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    name = os.environ.get("NATJAX_TEST_BERT", str(toy_bert))
    ours, lines = Bert.load(name), ["The cat sees the new book.", "Ein Hund läuft."]
    rows = ours.encode(lines)
    ids = rows.padded(np.arange(2), 2, 16)
    options = {
        "intermediate_size": 24,
        "vocab_size": len(ours.params("float32")["word_embeddings.weight"]),
    }
    model = transformers.BertModel.from_pretrained(name, **options if name == str(toy_bert) else {})
    with torch.no_grad():
        theirs = model(torch.tensor(ids).long(), torch.tensor(ids != 0)).last_hidden_state.numpy()
    states = jax.jit(ours.read)(ours.params("float32"), ids).memory_BxSxD
    np.testing.assert_allclose(states[ids != 0], theirs[ids != 0], atol=1e-4)
