import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import pytest

import natjax
from natjax import UserError
from natjax.data.corpus import Pairs
from natjax.data.rows import Rows
from natjax.data.text import write_lines
from natjax.pipeline.cache import Cache, Stage, in_order
from natjax.pipeline.runner import Run
from natjax.structs import Batch
from natjax.training.step import complete

NO_LATENT = str(Path(__file__).parents[2] / "examples" / "no_latent.py")


def stages(name, **options):
    run = Run.resolve(name, **options)
    return in_order([run.experiment.train(run.data)])


def kinds(name, **options):
    return [type(stage).__name__ for stage in stages(name, **options)]


def test_a_student_shares_the_transformers_stages_and_overrides_drop_them():
    assert kinds("flowseq") == ["Tokenize", "Train", "Distill", "Train"]
    assert [s.key for s in stages("flowseq")[:2]] == [s.key for s in stages("transformer")]
    assert "Distill" not in kinds("flowseq", settings=["distill=false"])
    assert kinds("flowseq", settings=["teacher=none"]) == ["Tokenize", "Train"]


def test_a_change_renames_the_stages_that_it_reaches_and_no_others():
    def changed(**options):
        pairs = zip(stages("flowseq"), stages("flowseq", **options), strict=True)
        return [before.key != after.key for before, after in pairs]

    assert changed(settings=["searches.npd.samples=9"]) == [False] * 4
    assert changed(settings=["schedule.learning_rate=1"]) == [False, False, False, True]
    assert changed(steps=5) == changed(seed=1) == [False, True, True, True]
    assert changed(settings=["data.vocabulary=500"]) == changed(pair="de-en") == [True] * 4


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.decoder.stack.block.width=32", "model.decoder.stack has width 32"),
        ("model.encoder.stack.block.feed_forward=16", "inherit=false"),
        ("model.decoder.latent.prior=none", "cannot be none"),
    ],
)
def test_parts_that_do_not_fit_fail_before_any_work(setting, message):
    with pytest.raises(UserError, match=message):
        stages("flowseq", settings=[setting])


@pytest.mark.parametrize(("size", "millions"), [("base", 73), ("large", 259)])
def test_flowseq_has_the_papers_number_of_weights(size, millions):
    model = Run.resolve("flowseq", size=size).experiment.model.clone(vocabulary=37_000)
    ids = np.ones((2, 8), int)
    shapes = jax.eval_shape(lambda: complete(model, {}, Batch(ids, ids), 0))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) / 1e6 == pytest.approx(millions, 0.05)


@dataclass(frozen=True)
class FailsOnce(Stage):
    def describe(self):
        return "trying"

    def run(self, folder, cache):
        with (folder / "attempts").open("a") as attempts:
            attempts.write("x")
        if (folder / "attempts").read_text() == "x":
            raise KeyboardInterrupt


def test_a_stage_counts_only_when_finished_and_then_runs_no_more(tmp_path):
    cache = Cache(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        cache.build(FailsOnce())
    assert not cache.has(FailsOnce())
    with ThreadPoolExecutor(3) as workers:
        (folder,) = set(workers.map(cache.build, [FailsOnce()] * 3))
    assert (folder / "attempts").read_text() == "xx"


def test_empty_and_long_pairs_are_left_out_and_counted(tmp_path):
    write_lines(tmp_path / "train.a", ["x y", " ", "x", "x " * 200, "y"])
    write_lines(tmp_path / "train.b", ["u v", "u", "", "u", "v"])
    write_lines(tmp_path / "val.a", "x")
    write_lines(tmp_path / "val.b", "u")
    folder = Cache(tmp_path).build(Run.resolve("transformer", str(tmp_path), "a-b").data)
    counts = json.loads((folder / "counts.json").read_text())
    assert (counts["pairs"], counts["empty"], counts["too_long"]) == (2, 2, 1)
    assert Rows.load(folder / "targets").lengths.tolist() == [3, 2]


def test_held_out_sources_are_not_trained_on_even_if_repeated(tmp_path):
    sources, targets = [f"Собака {i}" for i in range(40)], [f"犬{i}" for i in range(40)]
    write_lines(tmp_path / "train.a", sources * 2)
    write_lines(tmp_path / "train.b", targets * 2)
    data, cache = Run.resolve("transformer", str(tmp_path), "a-b").data, Cache(tmp_path)
    cache.build(data)
    val, text = data.val(cache), data.load(cache)
    trained_on = text.tokenizer.decode([text.sources[i] for i in range(len(text.sources))])
    assert len(val.sources) == 2 and sorted(trained_on + val.sources * 2) == sorted(sources * 2)
    assert val.targets == [targets[sources.index(source)] for source in val.sources]
    assert trained_on == [line for _, line in data.beside(tmp_path / "train.a", cache)]


def test_how_memory_is_saved_renames_no_stage():
    settings = ["schedule.memory.accumulate=2", "schedule.memory.shard_weights=true"]
    assert stages("nat", settings=settings)[-1].key == stages("nat")[-1].key


def test_fertilities_are_aligned_on_the_distilled_targets_and_then_tuned():
    assert kinds("fertility") == ["Tokenize", "Train", "Distill", "Tag", "Train", "Train"]
    _, teacher, distilled, tags, first, tuned = stages("fertility")
    assert (tags.distilled, tuned.tuned, tuned.teacher) == (distilled, first, teacher)
    assert kinds("fertility", settings=["teacher=none"]) == ["Tokenize", "Tag", "Train"]


@pytest.mark.xdist_group("nat")
def test_a_student_gets_the_teachers_translations_and_encoder(train_toy):
    trained = train_toy("transformer")
    teacher = natjax.load(trained.folder)
    run = Run.resolve("nat", settings=["schedule.steps=1", "schedule.learning_rate=1e-6"])
    stage = run.experiment.train(run.data)
    trained.cache.build(stage)

    targets = Rows.load(trained.cache.path(stage.distilled) / "targets")
    train = Pairs.of(run.data.corpus.train())
    written = teacher.folder.tokenizer.decode([targets[i] for i in range(100)])
    assert written == teacher.translate(train.sources[:100])
    assert written != train.targets[:100]
    ours, theirs = stage.load(trained.cache).trained.params, teacher.folder.trained.params
    for name in ("embedding", "encoder"):
        assert jax.tree.all(
            jax.tree.map(lambda a, b: abs(a - b).max() < 1e-4, ours[name], theirs[name])
        )


@pytest.mark.slow
def test_without_its_latent_flowseq_mixes_the_toys_translations(train_toy):
    assert train_toy(NO_LATENT).metrics["scores"]["test"]["argmax"]["right"] <= 0.6


def test_one_stack_in_two_places_is_refused():
    model = Run.resolve("transformer").experiment.model
    with pytest.raises(UserError, match="are one object"):
        model.clone(decoder=model.decoder.clone(stack=model.encoder.stack)).check()


def test_spliced_sources_follow_the_real_ones_with_the_teachers_translations(train_toy):
    cache, run = train_toy("transformer").cache, Run.resolve("fast", settings=["spliced=0.01"])
    stage = run.experiment.train(run.data).distilled
    cache.build(stage)
    plain, more = stage.plain.load(cache), stage.load(cache)
    added = range(len(plain.sources), len(more.sources))
    assert len(more.targets) == len(more.sources) and 0 < len(added) <= len(plain.sources) / 100
    for side in ("sources", "targets"):
        ids = getattr(plain, side).ids
        assert (getattr(more, side).ids[: len(ids)] == ids).all()
    sources, targets = (more.tokenizer.decode([side[i] for i in added]) for side in more[2:])
    assert natjax.load(train_toy("transformer").folder).translate(sources) == targets
