"""`make recipes`: what a sweep's training steps would cost on accelerators, without running one."""

import math
from typing import Any

import jax
import numpy as np
from jax.extend import core

from natjax.cli.common import emit
from natjax.console import columns
from natjax.pipeline.runner import Request
from natjax.pipeline.stages import Train
from natjax.sharding import layout, mesh
from natjax.structs import Batch, Facts, Source, round_up
from natjax.sweeps.sweep import Sweep
from natjax.training.step import Clock, Recipe, complete, fresh_state, train_step

_SUFFIXES, _BERT_WIDTH = 512, 768


def recipes(
    name: str = "wmt14",
    devices: int = 16,
    teraflops: float = 197,
    utilisation: float = 0.25,
    vocabulary: int = 32_000,
    width: int = 32,
) -> None:
    """Memory by the CPU compiler's analysis of one device's share; time from counted products."""
    rows = [
        [
            "entry",
            "stage",
            "weights",
            "steps",
            "batch tokens",
            "GB a device",
            "TFLOP a step",
            "hours",
        ]
    ]
    # The corpus only sets the vocabulary, so the toy stands in for it.
    for outcome in Sweep.resolve(name, Request("toy", "en-de")).outcomes:
        assert outcome.run, outcome.reason
        for stage in outcome.run.experiment.train(outcome.run.data).history():
            schedule = stage.schedule
            sentences = round_up(schedule.batch_tokens // width, devices) // devices
            arguments = abstract_step(stage, vocabulary, sentences, width, mesh())
            traced = train_step.trace(*arguments)
            needs = traced.lower().compile().memory_analysis()
            assert needs and schedule.steps, "a recipe states its length in steps"
            step = operations(traced.jaxpr.jaxpr) * devices / 1e12
            rows.append(
                [
                    outcome.label,
                    "fine-tuning" if stage.tuned else "training",
                    f"{sum(leaf.size for leaf in jax.tree.leaves(arguments[1].params)) / 1e6:.0f}M",
                    str(schedule.steps),
                    str(schedule.batch_tokens),
                    f"{(needs.temp_size_in_bytes + needs.argument_size_in_bytes) / 1e9:.1f}",
                    f"{step:.0f}",
                    f"{step * schedule.steps / (devices * teraflops * utilisation) / 3600:.1f}",
                ]
            )
    emit(columns(rows))


def abstract_step(
    stage: Train, vocabulary: int, rows: int, width: int, over: Any
) -> tuple[Any, ...]:
    """The arguments of a stage's `train_step` on a mesh, as shapes with no weights behind them."""

    def by_rows(*shape: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(
            shape, np.int32, sharding=jax.NamedSharding(over, jax.P("rows"))
        )

    def placed(tree: Any, split: bool) -> Any:
        return jax.tree.map(
            lambda a, sharding: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=sharding),
            tree,
            layout(tree, over, split),
        )

    model, schedule = stage.model.clone(vocabulary=vocabulary), stage.schedule
    model = model.fitted(Facts(("X",), 0, suffixes=_SUFFIXES, bert_width=_BERT_WIDTH))
    tagger, ids = model.decoder.tagger, by_rows(rows, width)
    batch = Batch(ids, ids, by_rows(rows, width, tagger.columns) if tagger else None)
    if stage.consulted:
        states = by_rows(rows, width, _BERT_WIDTH).update(dtype=np.float32)
        batch = batch._replace(context=Source(ids, states))  # type: ignore[arg-type]
    teacher = stage.teacher.model.clone(vocabulary=vocabulary) if stage.teacher else None
    teacher_params = placed(complete.eval_shape(teacher, {}, batch, 0), False) if teacher else None
    recipe = Recipe(
        model, schedule.weight_decay, "bfloat16", over, schedule.memory, stage.objective, teacher
    )
    state = fresh_state.eval_shape(recipe, complete.eval_shape(model, {}, batch, 0))
    return (
        recipe,
        placed(state, schedule.memory.shard_weights),
        teacher_params,
        batch,
        Clock(0, 0, 0.0, 0.0),
    )


def operations(jaxpr: core.Jaxpr) -> float:
    """Those of the matrix products. The compiler's own count takes a loop's body only once."""
    count = 0.0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            left, result = (v.aval.shape for v in (equation.invars[0], equation.outvars[0]))  # type: ignore[attr-defined]
            summed = equation.params["dimension_numbers"][0][0]
            count += 2 * math.prod(result) * math.prod(left[axis] for axis in summed)
        inner = sum(map(operations, core.jaxprs_in_params(equation.params)))
        count += inner * (equation.params["length"] if equation.primitive.name == "scan" else 1)
    return count
