"""What holds for every shipped experiment, trained at toy size."""

import json
import shutil

import jax
import numpy as np
import pytest

import natjax
from natjax.data import toy
from natjax.data.batching import Feed
from natjax.data.text import read_lines
from natjax.pipeline.catalogue import shipped
from natjax.structs import Batch, round_up

pytestmark = pytest.mark.usefixtures("as_users_compile")


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(
            name,
            marks=[pytest.mark.xdist_group(name), *[pytest.mark.slow] * (name != "transformer")],
        )
        for name in shipped()
    ],
)
def trained(request, train_toy):
    return train_toy(request.param)


@pytest.fixture(scope="module")
def translator(trained, tmp_path_factory):
    moved = shutil.copytree(trained.folder, tmp_path_factory.mktemp("moved") / "model")
    return natjax.load(moved, precision="float32")


def test_the_loss_falls(trained):
    def losses(stage):
        lines = read_lines(trained.cache.path(stage) / "metrics.jsonl")
        return [json.loads(line)["loss"] for line in lines]

    stage = trained.run.experiment.train(trained.run.data).history()[0]
    first, *_, last = losses(stage)
    # A model that starts from another's weights has less far to fall.
    assert last < first and last < 0.5 * losses(stage.start or stage)[0]


def test_every_search_learns_the_toy_grammar_from_raw_targets(trained, translator):
    """Only some systems can keep several right translations apart. All can learn a single one."""
    corpus = trained.run.data.corpus
    unseen = corpus.val.sources + corpus.tests["test"].sources
    plain = [source for source in unseen if len(toy.translations(source, corpus.pair)) == 1][:13]
    for search, figures in trained.metrics["scores"]["test"].items():
        outputs = translator.translate(plain, search)
        assert (
            sum(toy.is_right(*pair, corpus.pair) for pair in zip(plain, outputs, strict=True)) >= 12
        )
        assert figures["right"] >= 0.9 or trained.run.experiment.label not in (
            "transformer",
            "flowseq",
        )


def test_an_explanation_ends_in_the_translation(trained, translator):
    sources = [*trained.run.data.corpus.val.sources[:12], ""]
    for name, search in translator.folder.searches.items():
        records = translator.explain(sources, name)
        assert [record["translation"] for record in records] == translator.translate(sources, name)
        for part in (part for record in records for part in record["parts"]):
            scores = [candidate["score"] for candidate in part["candidates"]]
            assert scores == sorted(scores, reverse=True) and len(scores) == search.candidates


def test_a_saved_model_reloads_and_translates_as_it_did(trained):
    translator = natjax.load(trained.folder)
    for stage in trained.run.experiment.evaluations(trained.run.data)[:2]:
        expected = read_lines(trained.cache.path(stage) / "translations.txt")
        assert (
            translator.translate(stage.text(trained.cache).sources, stage.search_name) == expected
        )


def test_padding_and_batch_size_change_no_translation(trained, translator):
    sources = trained.run.data.corpus.val.sources[:12]
    long = f"{sources[0]} {sources[1]}"  # in parts, as it is longer than any that was trained on
    for search in translator.folder.searches:
        alone = [translator.translate([source], search)[0] for source in sources]
        assert translator.translate([long, *sources[::-1]], search)[:0:-1] == alone


def test_padding_changes_no_loss_term(trained, translator):
    model, params = translator.folder.trained
    stage = trained.run.experiment.train(trained.run.data)
    sides = [
        *stage.data.load(trained.cache)[2:],
        *(stage.tags.load(trained.cache)[:1] if stage.tags else ()),
    ]

    feed = stage.consulted.feed(trained.cache, 0) if stage.consulted else Feed()
    least = round_up(max(side.lengths[:5].max() for side in sides) + 1, 8)

    def terms(rows, width):
        batch = Batch(*(side.padded(np.arange(5), rows, width) for side in sides))
        batch = feed(batch, np.arange(5), 0)
        found = jax.jit(model.apply)(
            {"params": params}, batch, 1.0, rngs={"noise": jax.random.key(0)}
        )
        return np.array(jax.tree.leaves(found))

    np.testing.assert_allclose(terms(5, least), terms(7, least + 8), rtol=1e-3)


def test_a_right_translation_outscores_another_sentences(trained, translator):
    sources, targets = (side[:8] for side in trained.run.data.corpus.val)
    scores = np.array(translator.score(sources * 2, targets + targets[1:] + targets[:1]))
    assert (scores[:8] > scores[8:]).all() and (scores[8:] < 0).all()
