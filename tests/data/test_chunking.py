import dataclasses
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from natjax import UserError
from natjax.data import toy
from natjax.data.chunking import Chunker, chunks
from natjax.data.rows import Rows
from natjax.data.syntax import from_brackets, from_dependencies
from natjax.data.tagger import Encoded
from natjax.data.text import read_lines
from natjax.data.tokenizer import Tokenizer
from natjax.structs import EOS

CAT = "(S (NP (DT the) (JJ old) (NN cat)) (VP (VBD sat) (PP (IN on) (NP (DT the) (NN mat)))))"


def chunked(tree, pieces, limit):
    found = chunks(from_brackets(tree, "".join(pieces)), pieces, limit)
    return " ".join(f"{label}{size}" for label, size in found)


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (1, "DT1 JJ1 NN1 VBD1 IN1 DT1 NN1"),
        (2, "DT1 JJ1 NN1 VBD1 IN1 NP2"),
        (3, "NP3 VBD1 PP3"),
        (6, "NP3 VP4"),
        (7, "S7"),
    ],
)
def test_the_worked_example(limit, expected):
    assert (
        chunked(f"(ROOT {CAT})", re.findall(r" \w+", " the old cat sat on the mat"), limit)
        == expected
    )


def test_a_long_word_goes_on_in_further_chunks():
    assert chunked("(NN abcdefg)", [*"abcdefg"], 3) == "NN3 CONT3 CONT1"


@pytest.mark.parametrize(
    ("tree", "pieces", "expected"),
    [
        (
            "( (S (NP-SBJ=1 (-NONE- *)) (`` ``) (VB stop) (RB n't) (-LRB- -LRB-) "
            "(NN there))) (X ...)",
            " “|stopn|’t|\u00a0(|there|…",
            "``1 VB1 RB1 -LRB-1 NN1 X1",
        ),
        (
            "(S (N Hunde) (PP (P in) (D dem) (N Garten)) ($( -))",
            " Hunde| im| Garten| -",
            "N1 P1 N1 $(1",
        ),
        ("(S (V Leave) (N U.S.) (. .))", " Leave| U.S|.", "V1 N1 CONT1"),
        ("(())", " No| parse", "X1 X1"),
        ("", " ", "X1"),
    ],
)
def test_a_parsers_own_spelling_and_failures_are_matched_to_the_text(tree, pieces, expected):
    assert chunked(tree, pieces.split("|"), 1) == expected


@pytest.mark.parametrize(
    ("tree", "message"),
    [("(S Two men cook)", "are not those of"), ("(S A dog", "not closed"), ("A dog", "outside")],
)
def test_a_tree_that_does_not_fit_is_explained(tree, message):
    with pytest.raises(UserError, match=message):
        from_brackets(tree, "A dog runs by.")


def check_every_limit(tree, pieces):
    syntax, counts = from_brackets(tree, "".join(pieces)), []
    for limit in [*range(1, 8), max(len(pieces), 8)]:
        sizes = [size for _, size in chunks(syntax, pieces, limit)]
        assert sum(sizes) == len(pieces) and all(1 <= size <= limit for size in sizes)
        counts.append(len(sizes))
    assert counts == sorted(counts, reverse=True) and (counts[0], counts[-1]) == (len(pieces), 1)


@given(
    st.recursive(
        st.text("ab", min_size=1, max_size=9),
        lambda t: st.lists(t, min_size=1, max_size=4).map(lambda c: f"(X {' '.join(c)})"),
    )
)
def test_chunks_of_a_random_tree_cover_it(tree):
    check_every_limit(f"(S {tree})", re.findall("[ab]", tree))


def test_depth_is_no_obstacle():
    check_every_limit("(X a " * 3000 + ")" * 3000, ["a"] * 3000)


def test_chunks_cover_every_sentence_of_a_real_treebank(corpora):
    trees = [tree for path in sorted(corpora.glob("trees-en/*.tree")) for tree in read_lines(path)]
    leaves = [re.findall(r"\(([^ ()]+) ([^ ()]+)\)", tree) for tree in trees]
    texts = [" ".join(word for tag, word in row if tag != "-NONE-") for row in leaves]
    texts = [text.replace("-LRB-", "(").replace("-RRB-", ")") for text in texts]
    tokenizer = Tokenizer.learn(texts, 1000)
    assert len(trees) == 1254
    for tree, ids in zip(trees, tokenizer.encode(texts), strict=True):
        check_every_limit(tree, tokenizer.pieces(ids))


def test_the_toy_has_trees_for_right_and_for_wrong_targets():
    source, chunker, labels = "The cat sees the new book.", Chunker(limit=4), {}
    for target, expected in [
        ("Die Katze sieht das neue Buch.", "NP2 VP4 S1"),
        ("Katze ( Katze", "X3"),
    ]:
        pieces = re.findall(r" ?\w+| ?\S", target)
        tags = chunker.read(toy.parse(source, target, ("en", "de")), [], pieces, labels)
        assert " ".join(chunker.name(t, tuple(labels)) for t in tags[:-1, 3] if t) == expected


def test_unbroken_dependency_subtrees_are_phrases():
    spacy = pytest.importorskip("spacy", reason="the syntax extra is not installed")
    # "on cats" hangs from "talk" across the verb, so that subtree is broken.
    words, heads = ["A", "talk", "began", "on", "cats"], [1, 2, 2, 1, 3]
    tags = ["DET", "NOUN", "VERB", "ADP", "NOUN"]
    parse = spacy.tokens.Doc(spacy.Vocab(), words, heads=heads, deps=["dep"] * 5, pos=tags)
    pieces = re.findall(r" ?\w+", parse.text)
    assert [*chunks(from_dependencies(parse), pieces, 4)] == [
        ("DET", 1),
        ("NOUN", 1),
        ("VERB", 1),
        ("PP", 2),
    ]


def test_spacy_chunks_real_and_odd_targets():
    pytest.importorskip("en_core_web_sm", reason="spaCy's English pipeline is not installed")
    tokenizer = Tokenizer.learn(["The old cat sat on the mat."], 1000)
    (cat,), space, cut_byte = tokenizer.encode(["The old cat sat on the mat."]), 4 + 0x20, 4 + 0xE2
    targets, chunker, labels = (
        Rows.of([cat, [space, EOS], [*cat[:2], cut_byte, EOS]]),
        Chunker(3),
        {},
    )
    corpus = dataclasses.replace(toy.corpus(("de", "en")), is_toy=False)
    tags = [*chunker.make(Encoded(corpus, tokenizer, None, targets), labels)]
    assert [chunker.size(row[:, 2]).sum() for row in tags] == [8, 1, 3]
    names = [chunker.name(chunk, tuple(labels)) for chunk in tags[0][:-1, 2] if chunk]
    assert names == ["NP3", "VERB1", "PP3", "PUNCT1"]
