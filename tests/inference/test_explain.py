import json

import pytest

SOURCE, TARGET = "The cat sees the new book.", "Die Katze sieht das neue Buch."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        pytest.param(name, expected, marks=pytest.mark.xdist_group(name))
        for name, expected in [
            ("fertility", "fertilities: [The 1] [cat 1] [sees 1] [the 1] [new 1] [book 1] [. 1]"),
            ("cmlm", "last written in pass: [Die "),
            ("speculative", "rounds: [Die 1] [Katze 1]"),
            ("ctc", "slots: [Die "),
            ("synst", "chunks: [NP2 Die Katze] [VP4 sieht das neue Buch] [S1 .]"),
        ]
    ],
)
def test_explain_shows_the_latent(natjax_command, train_toy, name, expected):
    command, text = ("translate", train_toy(name).folder, "--explain"), SOURCE.encode()
    lines = natjax_command(*command, stdin=text).out.splitlines()
    assert lines[0] == TARGET and lines[3].strip().startswith(expected)
    assert json.loads(natjax_command(*command, "--json", stdin=text).out)["translation"] == TARGET
