from natjax.data.rows import Rows
from natjax.data.splicing import splice
from natjax.structs import EOS


def test_sentences_are_joined_at_a_shared_piece_and_stay_within_the_longest():
    rows = Rows.of([[4, 9, 5, 6, EOS], [7, 8, 9, 10, EOS], [11, 12, EOS]])
    found = splice(rows, 200)
    assert {tuple(found[i]) for i in range(len(found))} == {(4, 9, 10, EOS)}
    assert len(splice(Rows.of([[4, 5, EOS]]), 10)) == 0
