"""The papers' WMT14 English-German recipes: Transformer, fertility NAT, FlowSeq and `fast`.

Models and batch sizes are the papers'; the optimizer is ours. None has been trained here, and
docs/accelerators.md has their computed memory and time.

    natjax sweep wmt14 --only flowseq-base
"""

from dataclasses import replace

from natjax import spec
from natjax.layers.block import Block
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.runner import Definition
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.sweeps.sweep import Entry

from .. import fast, fertility, flowseq, transformer

DEFAULTS = {"data": "tfds:wmt14_translate/de-en", "pair": "en-de", "size": "base"}


def sweep(data: Tokenize, size: Size) -> list[Entry]:
    return recipes(steps=100_000)


def recipes(steps: int, dropout: float | None = None) -> list[Entry]:
    """`steps` is the Transformer's. It teaches all the students, the large one too."""

    def scheduled(experiment: Experiment, steps: int, batch_tokens: int) -> Experiment:
        schedule = replace(experiment.schedule, steps=steps, batch_tokens=batch_tokens)
        model = experiment.model
        if dropout is not None:
            stacks = {"encoder": model.encoder, "stack": model.decoder.stack}
            stacks = spec.rewrite(stacks, Block, dropout=dropout)
            decoder = model.decoder.clone(stack=stacks["stack"])
            model = model.clone(encoder=stacks["encoder"], decoder=decoder)
        return replace(experiment, model=model, schedule=schedule)

    def teacher(data: Tokenize, size: Size) -> Experiment:
        return scheduled(transformer.experiment(data, size), steps, 25_000)

    def like_the_teacher(define: Definition) -> Definition:
        def student(data: Tokenize, size: Size) -> Experiment:
            plain = scheduled(define(data, size), steps, 25_000)
            return replace(plain, teacher=teacher(data, size))

        return student

    def flowseq_base(data: Tokenize, size: Size) -> Experiment:
        # 2,048 sentences a batch. Over 200,000 steps the first two phases take 30,000 and 10,000.
        student = scheduled(flowseq.experiment(data, size), 2 * steps, 65_536)
        memory = replace(student.schedule.memory, rematerialize=True)
        schedule = replace(student.schedule, memory=memory)
        return replace(student, schedule=schedule, teacher=teacher(data, size))

    def flowseq_large(data: Tokenize, size: Size) -> Experiment:
        wider = replace(size, block=replace(size.block, width=2 * size.block.width))
        return replace(flowseq_base(data, wider), teacher=teacher(data, size))

    return [
        Entry(teacher, label="transformer"),
        Entry(like_the_teacher(fertility.experiment), label="fertility"),
        Entry(flowseq_base, label="flowseq-base"),
        Entry(flowseq_large, label="flowseq-large"),
        Entry(like_the_teacher(fast.experiment), label="fast"),
    ]
