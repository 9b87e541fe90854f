"""A toy English-German grammar with what makes parallel decoding hard.

A meaning has several right sentences in each language, most of one length, that go wrong when
mixed: "vielen Dank", "danke schön" and "danke sehr" are right and "danke Dank" is not. German
moves its verb, splits some verbs in two, and inflects articles and adjectives.

Each slot of a meaning has words of its own, so a sentence's words show what it means.
"""

import itertools
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

from natjax.data.corpus import Corpus, Pairs, text_digest
from natjax.errors import require


class Tree(NamedTuple):
    label: str
    children: "tuple[Tree | str, ...]"

    def words(self) -> list[str]:
        parts = [[child] if isinstance(child, str) else child.words() for child in self.children]
        return list(itertools.chain.from_iterable(parts))

    def text(self) -> str:
        text = " ".join(self.words()).replace(" ,", ",").replace(" .", ".")
        return text[0].upper() + text[1:]

    def __str__(self) -> str:
        return f"({self.label} {' '.join(map(str, self.children))})"


class Entry(NamedTuple):
    """The interchangeable wordings of one idea, with a noun's gender or a verb's particle."""

    en: tuple[str, ...]
    de: tuple[str, ...]
    grammar: str


def _entries(*rows: str) -> list[Entry | None]:
    cells = [[*row.split(" = "), ""] for row in rows]
    return [Entry(tuple(en.split("/")), tuple(de.split("/")), rest[0]) for en, de, *rest in cells]


# Sets of three share words, so that each position's likeliest word alone often spells none of them.
_LEXICON = {
    "opener": [
        None,
        *_entries(
            "many thanks/thank you/thanks again = vielen Dank/danke schön/danke sehr",
            "good day/hello there/hello again = guten Tag/hallo zusammen/hallo Leute",
        ),
    ],
    "subject_adjective": [None, *_entries("young = jung", "tired = müd", "clever = klug")],
    "subject": _entries(
        "man = Mann = m",
        "dog = Hund = m",
        "teacher = Lehrer = m",
        "woman = Frau = f",
        "cat = Katze = f",
        "aunt = Tante = f",
        "child = Kind = n",
        "girl = Mädchen = n",
    ),
    "verb": _entries(
        "sees = sieht",
        "finds = findet",
        "buys = kauft",
        "looks for = sucht",
        "fetches = holt = ab",
        "touches = fasst = an",
    ),
    "object_adjective": [None, *_entries("red = rot", "small = klein", "new = neu")],
    "object": _entries(
        "ball = Ball = m",
        "table = Tisch = m",
        "vacuum cleaner = Staubsauger = m",
        "lamp = Lampe = f",
        "bag = Tasche = f",
        "book = Buch = n",
        "bicycle = Fahrrad = n",
        "teddy bear = Teddy = m",
    ),
    "time": [
        None,
        *_entries(
            "today = heute",
            "now = jetzt",
            "very often/quite often/many times = viele Male/sehr oft/sehr häufig",
            "at night/by night/after dark = des Nachts/bei Nacht/bei Dunkelheit",
        ),
    ],
}
_ARTICLES = {
    "subject": {"m": "der", "f": "die", "n": "das"},
    "object": {"m": "den", "f": "die", "n": "das"},
}

Meaning = dict[str, Any]


def _phrase(label: str, *texts: str) -> Tree:
    return Tree(label, tuple(" ".join(texts).split()))


def _noun_phrase(meaning: Meaning, role: str, language: str) -> Tree:
    noun, adjective = meaning[role], meaning[f"{role}_adjective"]
    if language == "en":
        return _phrase("NP", "the", adjective.en[0] if adjective else "", noun.en[0])
    article = _ARTICLES[role][noun.grammar]
    ending = "en" if article == "den" else "e"
    return _phrase("NP", article, adjective.de[0] + ending if adjective else "", noun.de[0])


def _clauses(meaning: Meaning, language: str) -> Iterator[tuple[Tree, ...]]:
    subject, thing = (_noun_phrase(meaning, role, language) for role in ("subject", "object"))
    verb = getattr(meaning["verb"], language)[0].split()
    particle = meaning["verb"].grammar.split() if language == "de" else []
    if meaning["time"] is None:
        yield subject, Tree("VP", (*verb, thing, *particle))
        return
    for wording in getattr(meaning["time"], language):
        time = _phrase("ADVP", wording)
        if language == "en":
            yield subject, Tree("VP", (*verb, thing, time))
            yield time, subject, Tree("VP", (*verb, thing))
        else:
            yield subject, Tree("VP", (*verb, time, thing, *particle))
            # The verb stays second, so the subject moves behind it.
            yield time, Tree("VP", (*verb, subject, thing, *particle))


def _sentences(meaning: Meaning, language: str) -> list[Tree]:
    """Every right way to say a meaning."""
    wordings = getattr(meaning["opener"], language) if meaning["opener"] else ()
    openers: list[list[Tree | str]]
    openers = [[_phrase("INTJ", wording), ","] for wording in wordings] or [[]]
    clauses = list(_clauses(meaning, language))
    return [Tree("S", (*opener, *clause, ".")) for opener in openers for clause in clauses]


def translations(source: str, pair: tuple[str, str]) -> list[Tree]:
    """The trees of every right translation; none for a sentence outside the grammar."""
    lowered = source.lower()

    def candidates(entries: list[Entry | None]) -> list[Entry | None]:
        return [
            entry
            for entry in entries
            if entry is None or any(word.lower() in lowered for word in getattr(entry, pair[0]))
        ]

    for choice in itertools.product(*map(candidates, _LEXICON.values())):
        meaning = dict(zip(_LEXICON, choice, strict=True))
        if any(tree.text() == source for tree in _sentences(meaning, pair[0])):
            return _sentences(meaning, pair[1])
    return []


def parse(source: str, target: str, pair: tuple[str, str]) -> str:
    """The target's bracketed tree, or nothing where it is not a right translation."""
    return next((str(tree) for tree in translations(source, pair) if tree.text() == target), "")


def is_right(source: str, output: str, pair: tuple[str, str]) -> bool:
    return any(tree.text() == output for tree in translations(source, pair))


def corpus(pair: tuple[str, str], train: int = 4000, held_out: int = 200) -> Corpus:
    """No meaning occurs twice, so validation and test sources are unseen."""
    require(set(pair) == {"en", "de"}, f"The toy corpus has en-de and de-en, not {'-'.join(pair)}.")
    rng = random.Random(0)
    choices = rng.sample(list(itertools.product(*_LEXICON.values())), train + 2 * held_out)
    meanings = [dict(zip(_LEXICON, choice, strict=True)) for choice in choices]
    pairs = Pairs(*([rng.choice(_sentences(m, side)).text() for m in meanings] for side in pair))
    val, test, rest = (
        range(held_out),
        range(held_out, 2 * held_out),
        range(2 * held_out, len(meanings)),
    )
    training, validation, tests = pairs.take(rest), pairs.take(val), {"test": pairs.take(test)}
    digest = text_digest(*training, *validation)
    return Corpus(pair, digest, True, "toy", train, training.stream, validation, tests)
