"""Which pieces a translation is likely to need, given the pieces of its source."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from natjax.data.rows import Rows
from natjax.structs import EOS, PAD

_PAIRS = 300_000  # that are counted, at most
_FREQUENT = 768  # enough to take in the short pieces that spell unknown words
_PER_PIECE = 12, 16, 24, 32, 48, 64
# The share of the model's own output, in pieces, that may lie outside its shortlist.
_MISSES = 0.01


class Shortlist(NamedTuple):
    frequent_F: Any  # for every sentence; it starts with the special ids, in order
    lexical_VxC: Any  # for each source piece, best first and filled up with PAD

    @classmethod
    def learn(cls, sources: Rows, targets: Rows, vocabulary: int) -> "Shortlist":
        """A piece brings itself, and its most frequent partners, with rare ones favoured."""
        sample = range(0, len(sources), -(-len(sources) // _PAIRS))
        has_NxV, needs_NxV = (_incidence(s.take(sample), vocabulary) for s in (sources, targets))
        count_V = needs_NxV.sum(0)
        ranked = np.argsort(-np.where(np.arange(vocabulary) <= EOS, np.inf, count_V), kind="stable")
        frequent_F = ranked[:_FREQUENT]
        weight_V = np.maximum(count_V, 1) ** -0.25
        weight_V[frequent_F] = 0

        lexical_VxC, has_VxN = np.full((vocabulary, _PER_PIECE[-1]), PAD), has_NxV.T.tocsr()
        for piece in range(EOS + 1, vocabulary):
            together = has_VxN[[piece]] @ needs_NxV
            others, score = together.indices, together.data * weight_V[together.indices]
            best = others[np.argsort(-score, kind="stable")[: _PER_PIECE[-1]]]
            row = [other for other in dict.fromkeys([piece, *best]) if weight_V[other]]
            lexical_VxC[piece, : len(row)] = row[: _PER_PIECE[-1]]
        return cls(frequent_F.astype(np.int32), lexical_VxC.astype(np.int32))

    def trimmed(self, sources: Rows, outputs: Rows) -> Iterator["Shortlist"]:
        """Those that hold nearly all of these outputs and are worth having, shortest first."""
        for count in _PER_PIECE:
            shorter = self._replace(lexical_VxC=self.lexical_VxC[:, :count])
            columns = len(self.frequent_F) + count * sources.lengths.mean()
            is_short = columns < len(self.lexical_VxC) / 4
            if is_short and shorter.misses(sources, outputs) <= _MISSES * len(outputs.ids):
                yield shorter

    def misses(self, sources: Rows, outputs: Rows) -> int:
        lists = (
            np.append(self.frequent_F, self.lexical_VxC[sources[i]]) for i in range(len(sources))
        )
        return sum(int((~np.isin(outputs[i], listed)).sum()) for i, listed in enumerate(lists))


def _incidence(rows: Rows, vocabulary: int) -> Any:
    """Whether each row has each piece."""
    from scipy.sparse import csr_array  # slow to import, and translating does not need it

    entries = np.ones(len(rows.ids)), rows.ids, rows.offsets
    return (csr_array(entries, (len(rows), vocabulary), copy=True) > 0).astype(np.float32)
