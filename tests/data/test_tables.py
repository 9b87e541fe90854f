import gzip

import pytest

from natjax import UserError
from natjax.data.sources import open_corpus

PAIRS = [['"Ja", sagt er.', '"Yes"'], ["Grüße", "Regards, all"]]


def read(folder, name, text, pair="de-en"):
    (folder / name).write_bytes(
        gzip.compress(text.encode()) if name.endswith(".gz") else text.encode()
    )
    return [[*row] for row in open_corpus(str(folder / name), pair).train()]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pasted.tsv", '"Ja", sagt er.\t"Yes"\nGrüße\tRegards, all\n'),
        (
            "windows.tsv.gz",
            '\ufeff"Ja", sagt er.\t"Yes"\t\r\n\r\nGrüße\tRegards, all\t\r\n\t\t\r\n',
        ),
        ("spreadsheet.txt", '"""Ja"", sagt er."\t"""Yes"""\nGrüße\t"Regards, all"\n'),
        ("header.tsv", 'id\tEN\tde\n1\t"Yes"\t"Ja", sagt er.\n2\tRegards, all\tGrüße'),
        (
            "mixed.jsonl",
            '{"translation": {"en": "\\"Yes\\"", "de": "\\"Ja\\", sagt er."}}\r\n\n'
            '{"source": "Gr\\u00fc\\u00dfe", "target": "Regards, all", "id": 2}',
        ),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name, text):
    assert read(tmp_path, name, text) == PAIRS


def test_a_title_does_not_hide_the_header(tmp_path):
    assert read(tmp_path, "a.tsv", "Pairs\t\nen\tde\nyes\tja\n")[1:] == [["ja", "yes"]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "a\tb\nc\td\te\n", "line 2, has 2 tabs"),
        ("a.tsv", "en\tfr\na\tb\n", "do not cover de and en"),
        ("a.tsv", "a,b\n", "line 1, has 0 tabs"),
        ("a.jsonl", '{"de": "a", "en": "b"}\n{"de": "a"}', "line 2, is not a JSON object"),
        ("a.jsonl", '{"de": 1, "en": 2}', "line 1"),
        ("a.jsonl", '{"de": "\\ud800", "en": "b"}', "line 1"),
        ("a.jsonl", '[{"de": "a", "en": "b"}]', "line 1"),
        ("a.csv", "a,b\n", "neither .tsv nor .jsonl"),
    ],
)
def test_a_bad_table_is_explained(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, text)
