from natjax.reports.results import merged


def system(model, ms, engine="natjax"):
    is_greedy = model == "transformer"
    figures = {"autoregressive_greedy": is_greedy, "latency_ms": {"median": ms}}
    return {"model": model, "engine": engine} | figures


def test_a_speed_up_is_over_the_peer_in_the_run_that_timed_the_model():
    first = [system("transformer", 8), system("fast", 2), system("transformer", 6, "ctranslate2")]
    second = [system("transformer", 5), system("nat", 2), system("transformer", 3, "ctranslate2")]
    found = [(s["model"], s["speed_up"]) for s in merged(merged([], first), second)]
    assert found == [("fast", 3), ("transformer", 0.6), ("nat", 1.5), ("transformer", 1)]


def test_without_the_peer_there_is_no_speed_up():
    (alone,) = merged([], [system("transformer", 8)])
    assert "speed_up" not in alone
