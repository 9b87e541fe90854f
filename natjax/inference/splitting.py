"""Lines longer than a model was trained on, in parts that it can translate."""

from natjax.data.corpus import primary
from natjax.data.tokenizer import Tokenizer, tidy
from natjax.structs import EOS

_UNSPACED = ("zh", "ja")


def split(line: str, tokenizer: Tokenizer, language: str, longest: int) -> list[list[int]]:
    """The ids of each sentence, or of each part of one that is still over `longest`."""
    import sentencex  # an accelerator's image may lack it, and only long lines need it

    sentences = [text for text in sentencex.segment(primary(language), tidy(line)) if text.strip()]
    if "".join("".join(sentences).split()) != "".join(tidy(line).split()):
        sentences = [line]  # whatever the library does, no text may be lost
    rows = tokenizer.encode(sentences)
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
