"""The ways to save memory change no result, and every step lowers for accelerators."""

import jax
import numpy as np
import pytest

from natjax import sharding
from natjax.heads.softmax import Softmax
from natjax.latents.length import Length
from natjax.layers.block import Block
from natjax.layers.precision import in_precision
from natjax.layers.transformer import Stack
from natjax.models.model import Encoder, Model
from natjax.models.parallel import Parallel
from natjax.pipeline.catalogue import shipped
from natjax.pipeline.runner import Request, Run
from natjax.reports.recipes import abstract_step
from natjax.structs import EOS, Batch
from natjax.sweeps.sweep import Sweep
from natjax.training import step
from natjax.training.schedule import Memory

BLOCK = Block(8, 8, 2)
MODEL = Model(
    Encoder(Stack(BLOCK, 2)), Parallel(Stack(BLOCK, 2), Softmax(), Length()), vocabulary=9
)


@pytest.mark.device
def test_accumulating_and_rematerializing_give_the_same_gradient():
    lengths, rng = np.array([[5], [1], [4], [2], [3], [-1]]), np.random.default_rng(0)
    ids = [
        np.where(
            np.arange(6) < lengths, rng.integers(4, 9, (6, 6)), EOS * (np.arange(6) == lengths)
        )
        for _ in range(2)
    ]
    params = step.complete(MODEL, {}, Batch(*ids), 0)

    def gradients(memory):
        recipe = step.Recipe(MODEL, 0.1, "float32", sharding.mesh(), memory)
        found = jax.jit(step._gradients, static_argnums=0)(
            recipe, params, None, Batch(*ids), step.Clock(0, 0, 0, 0)
        )
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(found)])

    np.testing.assert_allclose(
        gradients(Memory(3, rematerialize=True)), gradients(Memory()), rtol=1e-4, atol=1e-5
    )


def test_rematerializing_keeps_fewer_activations():
    def kept(rematerialize):
        stack, x = Stack(Block(8, 64, 2, rematerialize=rematerialize), 4), np.ones((32, 16, 8), "f")

        def backward(key):
            visible = np.ones((1, 1, 16), bool)
            return jax.vjp(
                lambda weights: stack.apply(weights, x, visible), stack.init(key, x, visible)
            )[1]

        return sum(
            leaf.size for leaf in jax.tree.leaves(jax.eval_shape(backward, jax.random.key(0)))
        )

    assert kept(True) < kept(False) / 5


def check_lowering(run):
    """For eight devices that are not there. This checks lowering, and not compilation."""
    mesh = jax.sharding.AbstractMesh((8,), ("rows",), (jax.sharding.AxisType.Auto,))

    def export(function, *arguments):
        exported = jax.export.export(function, platforms=["tpu", "cuda"])(*arguments)
        assert exported.nr_devices == 8

    for stage in run.experiment.train(run.data).history():
        recipe, state, teacher_params, batch, clock = abstract_step(stage, 1000, 16, 16, mesh)
        export(step.train_step, recipe, state, teacher_params, batch, clock)

    teacher = run.experiment.teacher and abstract_step(
        run.experiment.teacher.train(run.data), 1000, 16, 16, mesh
    )

    def decode(params, teacher_params, batch):
        model = recipe.model.bind({"params": in_precision(params, "bfloat16")})
        judge = teacher and teacher[0].model.bind(
            {"params": in_precision(teacher_params, "bfloat16")}
        )
        source = model.read(batch)
        return [
            search.fill(
                model, judge, source, search.plan(model, source) if search.plans else None, 16
            )
            for search in run.experiment.searches.values()
        ]

    export(jax.jit(decode), state.params, teacher and teacher[1].params, batch)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "fast")) for name in shipped()]
)
def test_training_and_decoding_lower_for_tpu_and_cuda(name):
    check_lowering(
        Run.resolve(
            name, settings=["schedule.memory.shard_weights=true", "schedule.memory.accumulate=2"]
        )
    )


@pytest.mark.parametrize("name", ["wmt14", "wmt16"])
def test_a_recipes_students_share_its_transformer(name):
    teacher, *students = (
        o.run.experiment.train(o.run.data)
        for o in Sweep.resolve(name, Request("toy", "en-de")).outcomes
    )
    assert [student.distilled.teacher for student in students] == [teacher] * 4
    assert [student.model.encoder.stack.block.width for student in students] == [512, 256, 512, 512]


@pytest.mark.slow
@pytest.mark.parametrize(
    "label", ["transformer", "fertility", "flowseq-base", "flowseq-large", "fast"]
)
def test_the_full_recipes_lower_too(label):
    check_lowering(Sweep.resolve("wmt14", Request("toy", "en-de"), [label]).outcomes[0].run)


@pytest.mark.slow
def test_the_papers_mbart_lowers_too():
    run = Run.resolve("mbart", size="large")
    model = run.experiment.model
    assert model.encoder.stack.layers == model.decoder.stack.layers == 12
    check_lowering(run)


@pytest.mark.slow
@pytest.mark.parametrize("width", [32, 128])
def test_a_base_dag_step_of_8192_tokens_fits_in_40_gb(width):
    run = Run.resolve("dag", size="base")
    stage = run.experiment.train(run.data)
    arguments = abstract_step(stage, 32_000, 8192 // width, width, sharding.mesh())
    needs = step.train_step.lower(*arguments).compile().memory_analysis()
    assert needs.temp_size_in_bytes + needs.argument_size_in_bytes < 40e9
