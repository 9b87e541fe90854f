"""Lines with more pieces or sentences than a model was trained on, in parts it can translate."""

from contextlib import suppress

import numpy as np

from natjax.data.corpus import primary
from natjax.data.rows import Rows
from natjax.data.tokenizer import Tokenizer, tidy
from natjax.structs import EOS

_UNSPACED = ("zh", "ja")
_SAMPLE = 10_000


def sentences(line: str, language: str) -> list[str]:
    # `make device-report` runs with no install step, on images that lack this library.
    with suppress(ModuleNotFoundError):
        import sentencex

        text = tidy(line)
        found = [part for part in sentencex.segment(primary(language), text) if part.strip()]
        if "".join("".join(found).split()) == "".join(text.split()):  # no text may be lost
            return found
    return [line]


def most_sentences(sources: Rows, tokenizer: Tokenizer, language: str) -> int:
    """The most that one source in a hundred has. Given more, a model drops or merges some."""
    sample = [sources[i] for i in range(0, len(sources), len(sources) // _SAMPLE + 1)]
    counts = [len(sentences(line, language)) for line in tokenizer.decode(sample)]
    return max(int(np.quantile(counts, 0.99, method="lower")), 1)


def split(texts: list[str], tokenizer: Tokenizer, longest: int) -> list[list[int]]:
    """The ids of each sentence, or of each part of one that is over `longest`."""
    rows = tokenizer.encode(texts)
    return [part for row in rows for part in _cut(row[:-1], tokenizer, max(longest - 1, 1))]


def joined(translations: list[str], language: str) -> str:
    return ("" if primary(language) in _UNSPACED else " ").join(filter(None, translations))


def _cut(ids: list[int], tokenizer: Tokenizer, most: int) -> list[list[int]]:
    """Parts of about equal length that end between words; in a long word, between characters."""
    pieces, parts, start = tokenizer.pieces(ids), [], 0
    while (left := len(ids) - start) > most:
        even = start + -(-left // -(-left // most))
        places = sorted(range(start + 1, start + most + 1), key=lambda at: abs(at - even))
        between_words = [at for at in places if pieces[at].startswith(" ")]
        stop = (between_words or [at for at in places if pieces[at - 1]] or places)[0]
        parts.append([*ids[start:stop], EOS])
        start = stop
    return [*parts, [*ids[start:], EOS]]
