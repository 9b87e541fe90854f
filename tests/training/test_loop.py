import json
import resource
import signal
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from natjax import UserError, runtime
from natjax.data.batching import Batches
from natjax.data.rows import Rows
from natjax.data.text import read_lines
from natjax.heads.softmax import Softmax
from natjax.latents.flow import Flow, Posterior
from natjax.latents.length import Length
from natjax.layers.block import Block
from natjax.layers.flow import Prior
from natjax.layers.transformer import Stack
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Encoder, Model
from natjax.models.parallel import Parallel
from natjax.training import checkpoints, loop, stepper
from natjax.training.objectives import Objective
from natjax.training.schedule import Schedule

BLOCK = Block(8, 8, 2, dropout=0.1)
LATENT = Flow(Length(), Posterior(Stack(BLOCK, 1)), Prior(BLOCK, (1,)), 2, auto_encoding=0.5)
MODEL = Model(Encoder(Stack(BLOCK, 1)), Parallel(Stack(BLOCK, 1), Softmax(), LATENT), vocabulary=9)
PLAIN = Model(Encoder(Stack(BLOCK, 1)), LeftToRight(Stack(BLOCK, 1), Softmax()), vocabulary=9)
ROWS = Rows.of([[*row, 3] for row in np.random.default_rng(0).integers(4, 9, (20, 3))])
pytestmark = pytest.mark.xdist_group("loop")


def train(folder, validate=lambda params: 0.0, model=MODEL, steps=8, settings=None, **options):
    folder.mkdir(exist_ok=True)
    schedule = Schedule(steps=steps, validations=4, **settings or {})
    batches = Batches(ROWS, ROWS, 28, 1, 1, 0)
    return loop.Training(model, schedule, batches, validate, folder, **options).run({})


def before_step(monkeypatch, number, action):
    """Call `action` once, as the step of that number begins."""
    real, actions = stepper.Stepper.step, {number: action}

    def step(self, batch, clock):
        actions.pop(clock.step, lambda: None)()
        real(self, batch, clock)

    monkeypatch.setattr(stepper.Stepper, "step", step)


def same(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


def test_validation_picks_the_weights_that_are_kept(tmp_path):
    seen = []

    def validate(params):
        seen.append(jax.tree.map(np.array, params))
        return [1.0, 7.0, 3.0, 2.0][len(seen) - 1]

    params, standing = train(tmp_path, validate)
    assert (standing.best_step, standing.val_bleu) == (6, 7.0)
    assert same(params, seen[1]) and not same(params, seen[3])
    (events,) = (tmp_path / "tensorboard").iterdir()
    tagged = [(e.step, v.tag) for e in EventFileLoader(str(events)).Load() for v in e.summary.value]
    assert [step for step, tag in tagged if tag == "val_bleu"] == [5, 6, 7, 8]


@pytest.mark.parametrize("stop", [3, 4, 6], ids=["first phase", "at the switch", "second phase"])
def test_an_interrupted_run_resumes_to_the_same_weights_and_log(tmp_path, monkeypatch, stop):
    monkeypatch.setattr(loop, "LOG_STEPS", 1)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "SAVING_SHARE", np.inf)
    expected, _ = train(tmp_path / "whole")
    real, steps = stepper.Stepper.step, []

    def interrupted_once(*arguments):
        steps.append(arguments[-1].step)
        if len(steps) == stop + 1:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(stepper.Stepper, "step", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "cut")
    assert same(train(tmp_path / "cut")[0], expected)
    assert steps == [*range(stop + 1), *range(stop, 8)]
    logs = [read_lines(tmp_path / name / "metrics.jsonl") for name in ("whole", "cut")]
    whole, cut = ([json.loads(line)["loss"] for line in log] for log in logs)
    assert whole == cut


def test_a_phase_warms_up_holds_and_decays():
    schedule = Schedule(learning_rate=2.0, warm_up=0.1, decay=0.5)
    rates = [schedule.rate(step, 100, 20) for step in (20, 29, 50, 75, 99)]
    assert rates == pytest.approx([0.2, 2, 2, 1, 0.04])


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    return train(tmp_path_factory.mktemp("whole"), model=PLAIN)[0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first(tmp_path, monkeypatch, capfd, uninterrupted, number):
    before_step(monkeypatch, 2, lambda: signal.raise_signal(number))
    with pytest.raises(SystemExit) as ending:
        train(tmp_path, model=PLAIN)
    assert ending.value.code == 128 + number
    assert same(train(tmp_path, model=PLAIN)[0], uninterrupted)
    assert "resuming from step 3" in capfd.readouterr().err


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: bytes(x ^ 1 for x in b)],
    ids=["cut", "flipped"],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(
    tmp_path, monkeypatch, capfd, uninterrupted, damage
):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "SAVING_SHARE", np.inf)
    before_step(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit):
        train(tmp_path, model=PLAIN)
    # All of Orbax's data files, since the largest can be one that nothing refers to.
    for path in (tmp_path / "checkpoints" / "3").rglob("d/*"):
        path.write_bytes(damage(path.read_bytes()))
    assert same(train(tmp_path, model=PLAIN)[0], uninterrupted)
    assert "resuming from step 2" in capfd.readouterr().err


def test_a_checkpoint_of_other_arrays_is_refused_and_kept(tmp_path):
    checkpoints.Checkpoints(tmp_path / "checkpoints").latest()
    checkpoints.Checkpoints(tmp_path / "checkpoints").save([np.ones(3)], checkpoints.Standing(2))
    with pytest.raises(UserError, match="from other code"):
        train(tmp_path, model=PLAIN)
    assert (tmp_path / "checkpoints" / "2").is_dir()


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path):
    store, arrays = checkpoints.Checkpoints(tmp_path), [np.random.default_rng(0).random(50_000)]
    store.latest()
    store.save(arrays, checkpoints.Standing(step=1))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(UserError, match="Cannot save a checkpoint"):
            store.save([-arrays[0]], checkpoints.Standing(step=2))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert store.latest().step == 1 and same(store.restore(arrays), arrays)


@dataclass(frozen=True)
class NotFiniteFrom(Objective):
    progress: float = 0.25

    def __call__(self, model, teacher, batch, progress):
        term = model(batch, progress)["tokens"]
        return {
            "tokens": term._replace(
                total=term.total * jnp.where(progress < self.progress, 1, jnp.nan)
            )
        }


def test_steps_that_are_not_finite_are_skipped_and_a_run_of_them_stops(tmp_path):
    seen = []
    _, standing = train(
        tmp_path / "few",
        lambda p: seen.append(p) or 0.0,
        PLAIN,
        objective=NotFiniteFrom(),
        is_tuning=True,
    )
    start, after_two, *later = seen
    assert standing.skipped_steps == 6 and not same(start, after_two)
    assert all(same(weights, after_two) for weights in later)
    with pytest.raises(UserError, match=r"20 steps in a row.*schedule\.learning_rate"):
        train(tmp_path / "many", model=PLAIN, steps=40, objective=NotFiniteFrom())


def test_a_step_too_large_for_memory_names_the_setting(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "_memory", lambda: 1000)
    with pytest.raises(UserError, match=r"schedule\.memory\.accumulate"):
        train(tmp_path, model=PLAIN)


def scripted(*scores):
    seen = []

    def validate(params):
        seen.append(jax.tree.map(np.array, params))
        return scores[len(seen) - 1]

    return validate, seen


def test_patience_stops_a_run_that_no_longer_improves_also_when_it_resumes(tmp_path):
    validate, seen = scripted(5.0, 4.0, 3.0)
    for _ in range(2):
        params, standing = train(tmp_path, validate, PLAIN, settings={"patience": 2})
        assert standing.step == 6 and len(seen) == 3 and same(params, seen[0])


@pytest.mark.parametrize("of_the_mean", [9.0, 1.0])
def test_the_mean_of_the_last_weights_is_kept_unless_it_is_worse(tmp_path, of_the_mean):
    validate, seen = scripted(1.0, 5.0, 3.0, 4.0, of_the_mean)
    params, _ = train(tmp_path, validate, PLAIN, settings={"average": 3})
    mean = sum(weights["embedding"] for weights in seen[1:4]) / 3
    wanted = mean if of_the_mean > 5 else seen[1]["embedding"]
    np.testing.assert_allclose(params["embedding"], wanted, atol=1e-6)


@pytest.mark.parametrize("at_the_start", [9.0, 1.0])
def test_fine_tuning_keeps_its_start_unless_it_is_beaten_and_says_so(
    tmp_path, capsys, at_the_start
):
    validate, seen = scripted(at_the_start, 2.0, 5.0, 3.0, 4.0)
    params, _ = train(tmp_path, validate, PLAIN, is_tuning=True)
    is_kept = at_the_start > 5
    assert same(params, seen[0 if is_kept else 2]) and not same(seen[0], seen[2])
    assert ("starting weights are kept" in capsys.readouterr().err) == is_kept


def test_a_profile_is_written_on_request(tmp_path):
    train(tmp_path, model=PLAIN, settings={"profile": str(tmp_path / "trace")})
    assert [*tmp_path.glob("trace/plugins/profile/*/*.xplane.pb")]
