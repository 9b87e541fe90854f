from types import SimpleNamespace

from natjax import console


def test_the_time_left_leaves_out_compiling_and_spreads_a_pause(monkeypatch, capfd):
    clock = iter([0, 500, 600, 700])
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with console.progress("training", 201) as report:
        for done in (1, 100, 101):
            report(done)
    # 100 steps took the 200 seconds since the first line, and 100 are left.
    assert capfd.readouterr().err.splitlines()[-1] == "  training 101/201, 3.3 min left"
