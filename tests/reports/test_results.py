from natjax.pipeline.runner import Run
from natjax.reports.results import merged, outdated, with_peers
from natjax.sweeps.sweep import Outcome


def system(model, ms, engine="natjax"):
    is_greedy = model == "transformer"
    figures = {"autoregressive_greedy": is_greedy, "latency_ms": {"median": ms}}
    return {"model": model, "engine": engine} | figures


def test_a_speed_up_is_over_the_peer_in_the_run_that_timed_the_model():
    first = [system("transformer", 8), system("fast", 2), system("transformer", 6, "ctranslate2")]
    second = [system("transformer", 5), system("nat", 2), system("transformer", 3, "ctranslate2")]
    recorded = merged([], first, {"transformer", "fast"})

    def found(*models):
        return [(s["model"], s["speed_up"]) for s in merged(recorded, second, models)]

    both = [("fast", 3), ("transformer", 0.6), ("nat", 1.5), ("transformer", 1)]
    assert found("transformer", "nat") == both
    assert found("nat") == [("transformer", 0.75), ("fast", 3), ("transformer", 1), ("nat", 1.5)]


def test_without_the_peer_there_is_no_speed_up():
    (alone,) = merged([], [system("transformer", 8)], {"transformer"})
    assert "speed_up" not in alone


def test_a_row_is_outdated_when_its_training_stage_has_changed():
    short, long = (Run.resolve("transformer", steps=steps) for steps in (1, 2))
    row = {"stage": short.experiment.train(short.data).key}
    outcomes = [Outcome("same", run=short), Outcome("changed", run=long), Outcome("new", run=short)]
    assert outdated(outcomes, {"same": row, "changed": row}) == {"changed", "new"}


def test_a_row_is_retrained_with_its_baseline_and_the_others_tested_against_that():
    outcomes = [Outcome("a"), Outcome("b", "a"), Outcome("c", "a"), Outcome("d")]
    assert with_peers(outcomes, {"b"}) == with_peers(outcomes, {"a"}) == {"a", "b", "c"}
    assert with_peers(outcomes, {"d"}) == {"d"}
