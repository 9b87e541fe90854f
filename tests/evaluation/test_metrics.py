from natjax.evaluation.metrics import quality, repeated_word_rate


def test_repeats_are_counted_within_a_line():
    assert repeated_word_rate(["a a a b", "b c", "", "d e"]) == 2 / 8


def test_scripts_without_spaces_are_scored_by_character():
    for language in ("zh", "ja"):
        figures = quality(
            ["x"], ["一只狗在草地上跑"], ["一只猫在草地上跑"], ("en", language), False
        )
        assert 40 < figures["bleu"] < 100 and "toy" not in figures
