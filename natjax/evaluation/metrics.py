"""Quality: sacreBLEU's scores, and the two faults that parallel decoding is known for."""

import itertools
import json
import re
from collections.abc import Sequence
from typing import Any

import sacrebleu

from natjax.data import toy


def _bleu(language: str) -> sacrebleu.BLEU:
    # sacreBLEU's own choice for Japanese and Korean needs MeCab; characters need nothing.
    tokenize = {"zh": "zh", "ja": "char", "ko": "char"}.get(re.split("[-_]", language)[0])
    return sacrebleu.BLEU(tokenize=tokenize, force=True)


def bleu(translations: Sequence[str], references: Sequence[str], language: str) -> float:
    return _bleu(language).corpus_score(translations, [references]).score


def bleu_margin(translations: Sequence[str], references: Sequence[str], language: str) -> float:
    """Half the width of BLEU's 95% bootstrap interval."""
    metric = _bleu(language)
    score = metric.corpus_score(translations, [references], n_bootstrap=1000)
    fields = json.loads(score.format(signature=str(metric.get_signature()), is_json=True))
    return float(fields.get("confidence_var", 0))  # absent when every resample scores 0


def repeated_word_rate(lines: Sequence[str]) -> float:
    """The share of words that repeat the word before them."""
    sentences = [line.split() for line in lines]
    repeats = sum(a == b for words in sentences for a, b in itertools.pairwise(words))
    return repeats / max(sum(map(len, sentences)), 1)


def quality(
    sources: Sequence[str],
    translations: Sequence[str],
    references: Sequence[str],
    pair: tuple[str, str],
    is_toy: bool,
) -> dict[str, Any]:
    metric = _bleu(pair[1])
    score = metric.corpus_score(translations, [references])
    figures = {
        "bleu": score.score,
        "chrf": sacrebleu.CHRF().corpus_score(translations, [references]).score,
        "signature": str(metric.get_signature()),
        "length_ratio": score.sys_len / max(score.ref_len, 1),
        "repeated_words": repeated_word_rate(translations),
        "sentences": len(translations),
    }
    if is_toy:
        verdicts = [toy.is_right(s, t, pair) for s, t in zip(sources, translations, strict=True)]
        figures |= {"toy": True, "right": sum(verdicts) / len(verdicts)}
    return figures


def describe(figures: dict[str, Any]) -> str:
    scores = f"BLEU {figures['bleu']:.2f}, chrF {figures['chrf']:.2f}"
    return f"{scores}, {figures['right']:.0%} right (toy grammar)" if "toy" in figures else scores
