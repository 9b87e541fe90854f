import bz2
import gzip
import lzma

import pytest

from natjax import UserError
from natjax.data.corpus import Pairs, parse_pair
from natjax.data.folders import read_folder
from natjax.data.text import read_lines

RUSSIAN, JAPANESE = [f"Собака {i}" for i in range(40)], [f"犬{i}" for i in range(40)]


def write(folder, files):
    folder.mkdir(exist_ok=True)
    for name, lines in files.items():
        (folder / name).write_bytes("".join(f"{line}\n" for line in lines).encode())
    return folder


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a", "ä\n\nb\u2028c\n".encode()),
        ("a", "\ufeffä\r\n\r\nb\u2028c".encode()),
        *(
            (f"a.{end}", m.compress("ä\n\nb\u2028c\n".encode()))
            for end, m in [("gz", gzip), ("bz2", bz2), ("xz", lzma)]
        ),
    ],
    ids=["plain", "windows", "gz", "bz2", "xz"],
)
def test_files_read_the_same_however_they_were_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_lines(tmp_path / name) == ["ä", "", "b\u2028c"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a", "ok\nGrüße\n".encode("latin-1"), "a, line 2, is not UTF-8"),
        ("a.gz", gzip.compress(b"text\n" * 99)[:-9], "Cannot read .*a.gz"),
        ("a", b"one\rtwo\r", "only carriage returns"),
        ("a", b"ok\n" + b"x" * 1_000_001 + b"\n", "a, line 2, is longer than 1,000,000 bytes"),
    ],
    ids=["latin-1", "cut", "cr", "long"],
)
def test_unreadable_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_lines(tmp_path / name)


def test_splits_are_found_by_their_names(tmp_path):
    files = {"train.ru": RUSSIAN, "train.ja": JAPANESE, "dev1.ru": "a", "dev1.ja": "b"}
    corpus = read_folder(write(tmp_path, files | {"test_x.ru": "c", "test_x.ja": "d"}), "ja-ru")
    assert (Pairs.of(corpus.train()), corpus.val) == ((JAPANESE, RUSSIAN), (["b"], ["a"]))
    assert corpus.tests == {"test_x": (["d"], ["c"])}


@pytest.mark.parametrize(
    ("files", "pair", "message"),
    [
        ({"train.ja": JAPANESE[1:]}, "ru-ja", r"train\.ru has 40 lines but .*train\.ja has 39"),
        ({"train.ja": JAPANESE}, "ru-en", "training files for ja, ru"),
        ({"train.ja": JAPANESE}, None, "--pair ja-ru"),
        ({"train.ja": JAPANESE, "train.ja.gz": ""}, "ru-ja", "Keep one"),
        ({}, "ru-ja", "a training file for each language"),
    ],
)
def test_a_bad_folder_is_explained(tmp_path, files, pair, message):
    with pytest.raises(UserError, match=message):
        read_folder(write(tmp_path, files | {"train.ru": RUSSIAN}), pair)


def test_a_corpus_is_its_text_and_not_its_place(tmp_path):
    def corpus(name, targets):
        return read_folder(
            write(tmp_path / name, {"train.ru": RUSSIAN, "train.ja": targets}), "ru-ja"
        )

    assert corpus("a", JAPANESE) == corpus("b", JAPANESE) != corpus("c", ["猫", *JAPANESE[1:]])


def test_pairs():
    assert parse_pair("pt-BR:en") == ("pt-BR", "en")
    for text in ("de", "de-de", "pt-BR-en"):
        with pytest.raises(UserError, match="not a language pair"):
            parse_pair(text)
