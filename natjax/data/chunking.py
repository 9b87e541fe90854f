"""SynST's chunks: the largest constituents of at most k pieces (Akoury et al. 2019)."""

import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from natjax.data import toy
from natjax.data.corpus import Corpus, primary
from natjax.data.syntax import Syntax, from_brackets, from_dependencies
from natjax.data.tagger import Encoded, Tagger, owners
from natjax.errors import Unavailable, require_positive
from natjax.spec import part
from natjax.structs import EOS

FIRST_CHUNK = EOS + 1
_INSTALL = 'pip install ".[syntax]"'
_PARSED = "ca da de el en es fi fr hr it ja ko lt mk nb nl pl pt ro ru sl sv uk zh".split()  # noqa: SIM905


def chunks(syntax: Syntax, pieces: list[str], limit: int) -> Iterator[tuple[str, int]]:
    """Labels and sizes. A word of more than `limit` pieces goes on in chunks labelled CONT."""
    words = np.arange(len(syntax.word_ends) + 1)
    first_piece = np.searchsorted(owners(pieces, syntax.word_ends), words).tolist()
    done = 0
    for label, start, stop in syntax.constituents:
        size = first_piece[stop] - first_piece[start]
        if start >= done and (size <= limit or stop - start == 1):
            done = stop
            for offset in range(0, size, limit):
                yield "CONT" if offset else label, min(size - offset, limit)


@part
@dataclass(frozen=True)
class Chunker(Tagger):
    """Column k - 1 of its tags has, on a chunk's first piece, its identifier under the limit k."""

    limit: int = 6
    spacy: str | None = None  # a pipeline's name or folder; by default the language's small one

    def __post_init__(self) -> None:
        require_positive(self, "limit")

    @property
    def columns(self) -> int:
        return self.limit

    def size(self, identifier: Any) -> Any:
        """The pieces in a chunk; 0 for PAD and EOS."""
        return ((identifier - FIRST_CHUNK) % self.limit + 1) * (identifier >= FIRST_CHUNK)

    def name(self, identifier: int, labels: tuple[str, ...]) -> str:
        return f"{labels[(identifier - FIRST_CHUNK) // self.limit]}{self.size(identifier)}"

    def describe(self) -> str:
        return "Chunking"

    def file_name(self, pair: tuple[str, str]) -> str:
        return f"train.{pair[1]}.tree"

    def check(self, corpus: Corpus) -> None:
        if corpus.is_toy:
            return
        pipeline, trees = self._pipeline(corpus), f"a corpus folder's {self.file_name(corpus.pair)}"
        if pipeline is None:
            raise Unavailable(
                f"SynST needs syntax, and spaCy has no parser named '{corpus.pair[1]}'. Put "
                f"bracketed trees in {trees}, or run `{_INSTALL}` and name a pipeline with "
                "--set model.decoder.latent.chunker.spacy=NAME."
            )
        commands = [] if importlib.util.find_spec("spacy") else [_INSTALL]
        is_installed = pipeline.isidentifier() and importlib.util.find_spec(pipeline)
        if not (is_installed or Path(pipeline).is_dir()):
            commands.append(f"python -m spacy download {pipeline}")
        if commands:
            raise Unavailable(
                f"SynST needs syntax. Run `{' && '.join(commands)}`, "
                f"or put bracketed trees in {trees}."
            )

    def make(self, text: Encoded, labels: dict[str, int]) -> Iterator[np.ndarray]:
        def targets() -> Iterator[list[str]]:
            return (text.tokenizer.pieces(text.targets[i]) for i in range(len(text.targets)))

        if text.corpus.is_toy:
            for i, pieces in enumerate(targets()):
                source, target = text.tokenizer.decode([text.sources[i], text.targets[i]])
                yield self.read(toy.parse(source, target, text.corpus.pair), [], pieces, labels)
            return
        import spacy

        parser = spacy.load(str(self._pipeline(text.corpus)), exclude=["ner", "lemmatizer"])
        parses = parser.pipe("".join(pieces).strip() or "_" for pieces in targets())
        for words, pieces in zip(parses, targets(), strict=True):
            # The parser saw the text without the space that starts its first piece.
            yield self._tags(from_dependencies(words), _unindented(pieces), labels)

    def read(
        self, line: str, source: list[str], target: list[str], labels: dict[str, int]
    ) -> np.ndarray:
        return self._tags(from_brackets(line, "".join(target)), target, labels)

    def _tags(self, syntax: Syntax, pieces: list[str], labels: dict[str, int]) -> np.ndarray:
        tags = np.zeros((len(pieces) + 1, self.limit), np.int32)
        tags[-1] = EOS
        for column in range(self.limit):
            start = 0
            for label, size in chunks(syntax, pieces, column + 1):
                number = labels.setdefault(label, len(labels))
                tags[start, column] = FIRST_CHUNK + number * self.limit + size - 1
                start += size
            assert start == len(pieces), "chunk sizes must add up to the target's length"
        return tags

    def _pipeline(self, corpus: Corpus) -> str | None:
        language = primary(corpus.pair[1])
        genre = "web" if language in ("en", "zh") else "news"
        return self.spacy or (f"{language}_core_{genre}_sm" if language in _PARSED else None)


def _unindented(pieces: list[str]) -> list[str]:
    first = next((i for i, piece in enumerate(pieces) if piece.strip()), len(pieces))
    return [piece.lstrip() if i <= first else piece for i, piece in enumerate(pieces)]
