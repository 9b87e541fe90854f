"""CTranslate2, called as its own users call it. Nothing here imports JAX."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import sentencepiece

_BATCH_TOKENS = 1024
_POSITIONS = 1024  # that an export holds


class Options(NamedTuple):
    beams: int
    length_penalty: float
    vocabulary_map: bool


class Peer:
    """An exported model in int8. An output may have `stretch` × its source's pieces + `slack`."""

    def __init__(
        self, folder: Path, workers: int, threads: int, stretch: float, slack: int
    ) -> None:
        import ctranslate2

        self._limit = stretch, slack
        self._pieces = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
        self._engine = ctranslate2.Translator(
            str(folder), compute_type="int8", inter_threads=workers, intra_threads=threads
        )

    def translate(
        self, sources: Sequence[str], search: Options, *, batch_size: int | None = None
    ) -> list[str]:
        pieces = [self._pieces.encode(source, out_type=str) for source in sources]
        order = sorted(range(len(pieces)), key=lambda i: -len(pieces[i]))
        started: dict[int, Any] = {}
        # We cut the batches, so that each has its own limit and no short line loops for long.
        while order:
            count = batch_size or max(_BATCH_TOKENS // (len(pieces[order[0]]) + 1), 1)
            indices, order = order[:count], order[count:]
            least, most = self._steps([len(pieces[i]) + 1 for i in indices])
            results = self._engine.translate_batch(
                [pieces[i] for i in indices],
                asynchronous=True,
                beam_size=search.beams,
                length_penalty=search.length_penalty,
                use_vmap=search.vocabulary_map,
                min_decoding_length=min(least, _POSITIONS),
                max_decoding_length=min(most, _POSITIONS),
            )
            started.update(zip(indices, results, strict=True))
        return [self._pieces.decode(started[i].result().hypotheses[0]) for i in range(len(pieces))]

    def _steps(self, lengths: list[int]) -> tuple[int, int]:
        return 1, round(self._limit[0] * max(lengths)) + self._limit[1]


class ForcedPeer(Peer):
    """Each output is `ratio` times as long as its source, on average over a batch."""

    def __init__(self, *arguments: Any, ratio: float) -> None:
        super().__init__(*arguments)
        self._ratio = ratio

    def _steps(self, lengths: list[int]) -> tuple[int, int]:
        steps = round(self._ratio * sum(lengths) / len(lengths))
        return steps, steps
