"""One line out for each line in, whatever the line holds and however it arrives."""

import dataclasses
import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import natjax
from natjax.data.rows import Rows
from natjax.data.text import decode_blocks
from natjax.data.tokenizer import Tokenizer, tidy
from natjax.inference.splitting import most_sentences, sentences, split
from natjax.structs import EOS

pytestmark = pytest.mark.xdist_group("transformer")

SOURCES = ["The cat sees the new book.", "The dog buys the red ball."]
TARGETS = ["Die Katze sieht das neue Buch.", "Der Hund kauft den roten Ball."]
TOKENIZER = Tokenizer.learn(SOURCES, 1000)
LINE = st.text(
    st.characters(codec="utf-8", exclude_characters="\n\ufeff")
    | st.sampled_from("\r\x85\u2028\0 .a")
)


@pytest.fixture(scope="module")
def model(train_toy):
    return train_toy("transformer").folder


@pytest.fixture(scope="module")
def translator(model):
    return natjax.load(model)


@given(
    st.lists(LINE),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff"]),
    st.integers(1, 40),
)
def test_lines_are_the_same_in_reads_of_any_size(lines, ending, mark, size):
    stream = io.BytesIO((mark + "".join(line + ending for line in lines)).encode())
    blocks = decode_blocks(lambda _: stream.read(size), "text")
    assert [line for block in blocks for line in block] == [line.rstrip("\r") for line in lines]


@given(st.lists(LINE | st.sampled_from(["</s>", "<unk> <pad>", "▁"]), max_size=3))
def test_any_text_gets_one_line_and_leaves_its_neighbours_alone(translator, lines):
    outputs = translator.translate([SOURCES[0], *lines, SOURCES[1]], "greedy", batch_size=1)
    assert outputs[:: len(lines) + 1] == TARGETS
    assert len("\n".join(outputs).splitlines()) == len(lines) + 2


@given(LINE.filter(str.strip), st.integers(6, 30))
@example("Dr. Cat sees 犬犬犬犬犬犬犬犬. " * 9 + "x" * 99, 12)
def test_splitting_loses_no_character(line, longest):
    parts = split(sentences(line, "en"), TOKENIZER, longest)
    assert all(1 < len(part) <= longest and part[-1] == EOS for part in parts)
    assert "".join("".join(TOKENIZER.decode(parts)).split()) == "".join(tidy(line).split())


def test_a_long_sentence_is_cut_evenly_between_words():
    parts = TOKENIZER.decode(split(["cat " * 25], TOKENIZER, 11))
    assert [part.split() for part in parts] == [["cat"] * n for n in (9, 8, 8)]


def test_a_paragraph_is_translated_sentence_by_sentence(translator):
    assert translator.translate([" ".join(SOURCES * 30)], "greedy") == [" ".join(TARGETS * 30)]


@pytest.mark.parametrize(("learned", "parts"), [(1, 2), (2, 1)])
def test_a_short_line_is_split_if_it_has_more_sentences_than_were_learned(
    translator, tmp_path, learned, parts
):
    line = "The cat sees. The dog buys."
    assert len(translator.encode([line])[0]) <= translator.decoding.model.longest
    assert translator.folder.sentences == 1
    dataclasses.replace(translator.folder, sentences=learned).write(tmp_path)
    assert len(natjax.load(tmp_path).explain([line], "greedy")[0]["parts"]) == parts


@pytest.mark.parametrize(("passages", "most"), [(0, 1), (5, 1), (20, 2)])
def test_rare_passages_do_not_count_as_learned(passages, most):
    lines = [" ".join(SOURCES)] * passages + SOURCES * 500
    assert most_sentences(Rows.of(TOKENIZER.encode(lines)), TOKENIZER, "en") == most


def test_threads_get_what_one_caller_gets(model):
    fresh = natjax.load(model)
    with ThreadPoolExecutor(8) as threads:
        results = threads.map(lambda i: fresh.translate([SOURCES[i % 2]], "greedy"), range(64))
    assert [*results] == [[TARGETS[i % 2]] for i in range(64)]


def test_a_co_process_is_answered_line_by_line_and_may_hang_up(model):
    command = [sys.executable, "-m", "natjax", "translate", model, "--search=greedy"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    plain = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    with subprocess.Popen(command, bufsize=0, env=plain, **pipes) as job:
        for source, target in [
            ("The girl sees the book.", "Das Mädchen sieht das Buch."),
            ("", ""),
        ]:
            job.stdin.write(f"{source}\n".encode())
            assert job.stdout.readline().decode() == f"{target}\n"
        job.stdout.close()
        job.stdin.write(b"The cat sees the ball.\n")
        assert (job.stderr.read(), job.wait()) == (b"", 0)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (b"Gr\xfc\xdfe", "line 2, is not UTF-8"),
        (b"a " * 500_001, "line 2, is longer than 1,000,000 bytes"),
    ],
    ids=["latin-1", "long"],
)
def test_a_bad_line_is_named_and_leaves_the_output_file_as_it_was(
    natjax_command, model, tmp_path, bad, message
):
    (folder := tmp_path / "outputs").mkdir()
    (folder / "out").write_text("mine")
    result = natjax_command("translate", model, "-o", folder / "out", stdin=b"a\n" + bad)
    assert result.code == 1 and message in result.err
    assert [path.read_text() for path in folder.iterdir()] == ["mine"]


def test_a_file_can_be_translated_onto_itself(natjax_command, model, tmp_path):
    (path := tmp_path / "text").write_text(SOURCES[0])
    path.chmod(0o600)
    natjax_command("translate", model, "--search=greedy", "-i", path, "-o", path)
    assert (path.read_text(), path.stat().st_mode & 0o777) == (f"{TARGETS[0]}\n", 0o600)
