"""A joint SentencePiece BPE that loses no characters.

A character outside the vocabulary is spelled as its bytes. Text changes in two ways only: it is
put in Unicode's composed form (NFC), and each run of spaces, tabs and line breaks becomes one
space, with none at a line's ends.
"""

import codecs
import functools
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import sentencepiece

from natjax.runtime import cores
from natjax.structs import BOS, EOS, PAD, UNK

_RESERVED = 4 + 256  # the special tokens and the bytes
_WORTH_THREADS = 256  # lines
_SPACE_MARK = "▁"
# A space; or Thai, Lao, Myanmar, Khmer, kana or Han.
_WORD_START = re.compile(r"[ \u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff]")
_WHITE_SPACE = re.compile(r"[ \t\n-\r\x1c-\x1e\x85\u2028\u2029]+")


def tidy(text: str) -> str:
    if "  " in text or not text.isprintable():  # most lines are spared the slow pattern
        text = _WHITE_SPACE.sub(" ", text)
    return unicodedata.normalize("NFC", text).strip(" ")


class Tokenizer:
    # What the tokenizer itself writes. From one of these on, a line is spelled in bytes.
    _marks = re.compile(f"({_SPACE_MARK})")
    suffixes: tuple[str, ...] = ()

    def __init__(self, model: bytes) -> None:
        self.model = model
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.size: int = self._pieces.vocab_size()

    @staticmethod
    def learn(
        lines: Sequence[str], size: int, languages: Sequence[str] = (), kind: str = "bpe"
    ) -> "Tokenizer":
        """At most `size` pieces: fewer for a small corpus, more only if its alphabet needs it.

        Each of `languages` gets a token that no text is encoded as.
        """
        # SentencePiece skips lines of more than 4 KB.
        sample = [tidy(line)[:1000] for line in lines]
        counts = sorted(Counter("".join(sample)).values(), reverse=True)
        # A large alphabet (Chinese) leaves its rarest characters to the bytes.
        coverage = 1.0 if len(counts) < size // 2 else 0.9995
        alphabet = int(np.searchsorted(np.cumsum(counts), coverage * sum(counts))) + 1
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sample),
            model_writer=model,
            model_type=kind,
            control_symbols=[f"<{language}>" for language in languages],
            vocab_size=max(size, _RESERVED + len(languages) + 2 * alphabet + 2),
            hard_vocab_limit=False,
            character_coverage=coverage,
            byte_fallback=True,
            normalization_rule_name="identity",
            pad_id=PAD,
            unk_id=UNK,
            bos_id=BOS,
            eos_id=EOS,
            minloglevel=2,
        )
        return Tokenizer(model.getvalue())

    @property
    def settings(self) -> dict[str, Any]:
        """What has to be saved beside `model`."""
        return {}

    @property
    def limit(self) -> int:
        """Every token is below this."""
        return self.size * max(len(self.suffixes), 1)

    @functools.cached_property
    def languages(self) -> dict[str, int]:
        """Each language's token."""
        own = itertools.takewhile(self._pieces.is_control, range(EOS + 1, self.size))
        return {self._pieces.id_to_piece(token)[1:-1]: token for token in own}

    def heading(self, language: str) -> list[int]:
        """What a source starts with to ask for this language."""
        return [self.languages[language]] if self.languages else []

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        """Each line's ids, closed by EOS."""
        return self._closed(lines, self._plain)

    def encode_sources(self, lines: Sequence[str], to: Iterable[str]) -> list[list[int]]:
        """Each line as a model reads it, to translate it into that line's language in `to`."""
        rows = zip(self.encode(lines), to, strict=False)
        return [self.heading(language) + row for row, language in rows]

    def encode_targets(self, lines: Sequence[str]) -> list[list[int]]:
        return self.encode(lines)

    def _plain(self, texts: list[str]) -> list[list[int]]:
        # Given a list, SentencePiece starts a thread even for one line.
        if len(texts) < _WORTH_THREADS:
            return [*map(self._pieces.encode, texts)]
        return self._pieces.encode(texts, num_threads=cores())

    def _closed(
        self, lines: Sequence[str], encode: Callable[[list[str]], list[list[int]]]
    ) -> list[list[int]]:
        parts = [self._marks.split(tidy(line), 1) for line in lines]
        rows = encode([part[0] for part in parts])
        for row, (first, *rest) in zip(rows, parts, strict=True):
            if rest:
                tail = (" " * first.endswith(" ") + "".join(rest)).encode()
                row += [self._pieces.piece_to_id(f"<0x{byte:02X}>") for byte in tail]
            row.append(EOS)
        return rows

    def pieces(self, row: Sequence[int]) -> list[str]:
        """The text of each piece before EOS. A character spelled in bytes stands on its last."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        return [decoder.decode(self._surface(token)) for token in row if token > EOS]

    def _surface(self, token: int) -> bytes:
        return self._surfaces[token]

    @property
    def starts_word_V(self) -> np.ndarray:
        """In a script that is written without spaces, each piece counts as a word."""
        texts = (surface.decode(errors="ignore") for surface in self._surfaces)
        return np.array([bool(_WORD_START.match(text)) for text in texts])

    @property
    def names(self) -> list[str]:
        return self._pieces.id_to_piece([*range(self.size)])

    @functools.cached_property
    def _surfaces(self) -> list[bytes]:
        return [
            bytes([int(name[1:-1], 16)])
            if self._pieces.is_byte(piece)
            else name.replace(_SPACE_MARK, " ").encode() * (not self._pieces.is_control(piece))
            for piece, name in enumerate(self.names)
        ]

    def decode(self, rows: Sequence[Sequence[int]]) -> list[str]:
        """One line for each row, whatever bytes a model wrote."""
        return [tidy(self._pieces.decode(list(row))) for row in rows]
