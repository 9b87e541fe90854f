"""A parallel model that starts from mBART's denoiser: `ctc`, on the raw targets.

    natjax train examples/mbart_nat.py --data my-corpus --pair de-en

With `teacher=translator` and `distill=True` it learns from the fine-tuned model instead.
"""

from dataclasses import replace

from natjax.experiments import ctc, mbart


def experiment(data, size):
    plain, translator = ctc.experiment(data, size), mbart.experiment(data, size)
    return replace(
        plain,
        label="mbart_nat",
        model=plain.model.clone(encoder=translator.model.encoder),
        schedule=translator.schedule,
        searches={"argmax": plain.searches["argmax"]},
        text=translator.text,
        teacher=translator.teacher,
        distill=False,
    )
