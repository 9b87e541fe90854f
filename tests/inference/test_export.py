import json
from dataclasses import replace

import numpy as np
import pytest
import sentencepiece

import natjax
from natjax.data.rows import Rows
from natjax.data.shortlist import Shortlist
from natjax.inference.export import to_ctranslate2
from natjax.inference.translator import Translator
from natjax.models.drafter import Drafter

ctranslate2 = pytest.importorskip("ctranslate2")
pytestmark = pytest.mark.xdist_group("transformer")


@pytest.fixture
def trained(train_toy):
    return train_toy("transformer")


def opened(folder):
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    return pieces, ctranslate2.Translator(str(folder), compute_type="float32")


def test_an_independent_engine_writes_and_scores_as_we_do(natjax_command, trained, tmp_path):
    result = natjax_command("export", trained.folder, "--to=ctranslate2", "--out", tmp_path / "out")
    assert result == (0, "", "")
    (pieces, engine), ours = (
        opened(tmp_path / "out"),
        natjax.load(trained.folder, precision="float32"),
    )
    sources, targets = (side[:16] for side in trained.run.data.corpus.val)
    source_pieces = pieces.encode(sources, out_type=str)
    found = engine.translate_batch(source_pieces, beam_size=1)
    assert [pieces.decode(f.hypotheses[0]) for f in found] == ours.translate(sources, "greedy")

    wrong = targets[::-1]
    scored = engine.score_batch(source_pieces, pieces.encode(wrong, out_type=str))
    np.testing.assert_allclose([sum(s.log_probs) for s in scored], ours.score(sources, wrong), 2e-3)


def test_the_vocabulary_map_bars_what_the_shortlist_bars(trained, tmp_path):
    folder = natjax.load(trained.folder).folder
    sources = ["The cat sees the new book."]
    (source,), (target,) = map(
        folder.tokenizer.encode, (sources, ["Die Katze sieht das neue Buch."])
    )
    lexical = np.zeros((folder.tokenizer.size, 8), np.int32)
    lexical[source[1], : len(target) - 1] = [*target[:1], *target[2:]]
    folder = replace(folder, shortlist=Shortlist(np.arange(4, dtype=np.int32), lexical))
    to_ctranslate2(folder, tmp_path)
    pieces, engine = opened(tmp_path)
    (found,) = engine.translate_batch(pieces.encode(sources, out_type=str), use_vmap=True)
    theirs, (ours,) = (
        pieces.decode(found.hypotheses[0]),
        Translator(folder, "int8").translate(sources),
    )
    for text in (theirs, ours):
        assert text.startswith("Die") and set(Rows.of(folder.tokenizer.encode([text])).ids) <= set(
            target
        ) - {target[1]}


def test_export_replaces_only_an_export(natjax_command, trained, tmp_path):
    command = "export", trained.folder, "--to=ctranslate2", "--out"
    assert "from no natjax export" in natjax_command(*command, trained.folder).err
    (tmp_path / "notes.txt").write_text("mine")
    assert [natjax_command(*command, tmp_path).code for _ in range(2)] == [0, 0]
    assert (tmp_path / "notes.txt").read_text() == "mine"
    (tmp_path / "config.json").write_text(json.dumps({"mine": 1}))
    assert "from no natjax export" in natjax_command(*command, tmp_path).err


def test_a_model_that_the_format_cannot_hold_is_refused(trained, tmp_path):
    folder = natjax.load(trained.folder).folder
    model = folder.trained.model
    model = model.clone(decoder=Drafter(model.decoder.stack, model.decoder.head))
    with pytest.raises(natjax.UserError, match="has Encoder, Drafter"):
        to_ctranslate2(replace(folder, trained=folder.trained._replace(model=model)), tmp_path)
