import jax
import numpy as np
import pytest

from natjax.pipeline.runner import Run
from natjax.structs import Batch
from natjax.training import inheriting
from natjax.training.step import complete

BATCH = Batch(*np.ones((2, 1, 4), int))


@pytest.mark.parametrize(
    ("name", "stacks"),
    [
        ("fs_decoder", {"stack", "bottom"}),
        ("refinement", {"stack", "refiner"}),
        ("imitation", {"stack"}),
    ],
)
def test_every_decoder_stack_starts_from_the_teacher_and_lacks_nothing(name, stacks):
    run, rng = Run.resolve(name), np.random.default_rng(0)
    stage = run.experiment.train(run.data)
    theirs, ours = (
        complete.eval_shape(each.model.clone(vocabulary=9), {}, BATCH, 0)
        for each in (stage.start, stage)
    )
    theirs = jax.tree.map(lambda like: rng.normal(size=like.shape), theirs)
    inherited = inheriting.inherited(stage.model, theirs, stage.inherit_decoder, 0)["decoder"]
    assert inherited.keys() == stacks
    for stack in stacks:
        assert jax.tree.map(np.shape, inherited[stack]) == jax.tree.map(
            np.shape, ours["decoder"][stack]
        )
        top = theirs["decoder"]["stack"]["blocks"]["ffn_in"][-1]
        assert (inherited[stack]["blocks"]["ffn_in"][-1] == top).all()
