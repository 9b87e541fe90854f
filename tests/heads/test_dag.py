"""The dynamic programmes against every path, written out."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from natjax.heads.dag import Dag
from natjax.layers.embedding import Embedding
from natjax.search.lattice import Lookahead, Viterbi
from natjax.structs import EOS, PAD, length_mask

VERTICES, WIDTH, PIECES = 6, 8, 6
LAST = VERTICES - 1
MASK = length_mask(np.array([VERTICES]), WIDTH)
PATHS = [
    (0, *inner, LAST) for n in range(LAST) for inner in itertools.combinations(range(1, LAST), n)
]
OUTPUTS = [words for n in range(LAST) for words in itertools.product([4, 5], repeat=n)]
pytestmark = pytest.mark.usefixtures("float64")


class Graph(NamedTuple):
    head: Dag
    embedding: Embedding
    states: np.ndarray
    links: np.ndarray
    log_probs: np.ndarray

    def score(self, path, words):
        return self.links[path[:-1], path[1:]].sum() + self.log_probs[[*path[1:-1]], [*words]].sum()

    def ask(self, method, outputs):
        target = np.array([[*words, EOS, *[PAD] * (6 - len(words))] for words in outputs])
        states, mask = (np.repeat(array, len(target), 0) for array in (self.states, MASK))
        return jax.jit(lambda *a: getattr(self.head, method)(*a))(
            self.embedding, states, target, mask
        )


@pytest.fixture(params=range(2))
def graph(request):
    rng = np.random.default_rng(request.param)
    states, table = rng.normal(size=(1, WIDTH, 4)), rng.normal(size=(PIECES, 4))
    # Only the two words have any probability.
    states[..., 0], table[:, 0] = 1, [-1e3] * 4 + [0, 0]
    head = Dag(2).bind(Dag(2).init(jax.random.key(request.param), states, MASK, method="links"))
    links, log_probs = head.links(states, MASK)[0], jax.nn.log_softmax(states[0] @ table.T)
    return Graph(
        head, Embedding(*jnp.array([table] * 2)), states, *map(np.array, (links, log_probs))
    )


def test_the_sum_is_that_of_all_paths_and_outputs_sum_to_one(graph):
    expected = [
        sum(np.exp(graph.score(path, words)) for path in PATHS if len(path) == len(words) + 2)
        for words in OUTPUTS
    ]
    found = np.exp(graph.ask("score", OUTPUTS))
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert found.sum() == pytest.approx(1)


def test_the_alignment_is_the_likeliest_path(graph):
    found = graph.ask("align", OUTPUTS).reference_NxL
    for words, reference in zip(OUTPUTS, found.tolist(), strict=True):
        fitting = [path for path in PATHS if len(path) == len(words) + 2]
        on_path = dict(
            zip(max(fitting, key=lambda p: graph.score(p, words))[1:], words, strict=False)
        )
        assert reference == [on_path.get(vertex, PAD) for vertex in range(WIDTH)]


def test_a_pair_that_does_not_fit_is_counted_and_costs_nothing(graph):
    terms = graph.ask("terms", [(4,) * 4, (4,) * 5])
    assert (terms["too_long"].total, terms["tokens"].tokens) == (1, 5)
    assert terms["tokens"].total == pytest.approx(-graph.score(tuple(range(VERTICES)), (4,) * 4))


def follow(search, graph):
    _, best = graph.head.best(graph.embedding, graph.states, MASK)
    paths, scores = search.follow(jnp.array(graph.links[None]), best, MASK, np.array([9]), 9)
    return [(0, *row[: row.index(LAST) + 1]) for row in paths[0].tolist()], scores[0]


def best_score(graph, path):
    return graph.score(path, graph.log_probs[[*path[1:-1]]].argmax(-1))


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_viterbi_finds_the_best_path_of_the_best_lengths(graph, penalty):
    scores = {path: best_score(graph, path) / (len(path) - 1) ** penalty for path in PATHS}
    each = [max(group, key=scores.get) for _, group in itertools.groupby(PATHS, len)]
    expected = sorted(each, key=scores.get, reverse=True)[:3]
    paths, found = follow(Viterbi(3, penalty), graph)
    assert paths == expected
    np.testing.assert_allclose(found, [scores[path] for path in expected])


@pytest.mark.parametrize("beta", [0.0, 1.0, 5.0])
def test_lookahead_takes_the_best_next_step_each_time(graph, beta):
    best, path = np.where(np.arange(WIDTH) < LAST, graph.log_probs.max(-1), 0), (0,)
    while path[-1] != LAST:
        path += (int((graph.links[path[-1]] + beta * best).argmax()),)
    paths, scores = follow(Lookahead(beta), graph)
    assert paths == [path] and scores[0] == pytest.approx(best_score(graph, path))
    assert scores[0] <= follow(Viterbi(1, 0.0), graph)[1][0] + 1e-9
