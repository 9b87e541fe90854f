"""What an experiment file returns, and the stages that follow from it."""

import math
from dataclasses import dataclass, field, replace

from natjax.data.corpus import text_digest
from natjax.data.noise import Denoising
from natjax.errors import require, require_positive
from natjax.models.encoders import BertEncoder
from natjax.models.model import Model
from natjax.pipeline.stages import (
    Consult,
    Distill,
    DistillMore,
    Evaluate,
    Narrow,
    Outside,
    Pack,
    Tag,
    Tokenize,
    Train,
)
from natjax.search.base import Search
from natjax.training.objectives import Objective
from natjax.training.schedule import Schedule


@dataclass(frozen=True)
class Tuning:
    """A second training stage, which goes on from the first with another objective."""

    objective: Objective
    length: float  # as a share of the first stage's
    rate: float  # likewise

    def __post_init__(self) -> None:
        require_positive(self, "length", "rate")

    def schedule(self, first: Schedule) -> Schedule:
        return replace(
            first,
            epochs=round(first.epochs * self.length, 6),
            steps=first.steps and math.ceil(first.steps * self.length),
            learning_rate=first.learning_rate * self.rate,
            validations=min(first.validations, 2),
        )


@dataclass(frozen=True)
class Experiment:
    """A system. The paths of `--set` start at these fields."""

    label: str = field(compare=False)
    model: Model
    schedule: Schedule
    searches: dict[str, Search]  # the first is the default
    teacher: "Experiment | None" = None
    distill: bool = True  # train on the teacher's translations
    inherit: bool = False  # start from the teacher's embedding and encoder
    tuning: Tuning | None = None
    inherit_decoder: bool = False  # with `inherit`, start from its decoder's layers too
    spliced: float = 0.0  # also distil this many spliced sources for each real one
    objective: Objective = Objective()
    guide: "Experiment | None" = None  # whom an objective consults, if not the teacher
    text: Tokenize | None = None  # in place of the plain pieces, for its teacher too
    denoising: Denoising | None = None  # learn to restore monolingual text, and not to translate

    def __post_init__(self) -> None:
        require(self.spliced >= 0, f"spliced must be at least 0, not {self.spliced}.")

    def usable_searches(self) -> dict[str, Search]:
        searches = self.searches.items()
        return {name: s for name, s in searches if self.teacher or not s.needs_teacher}

    def train(self, data: Tokenize) -> Train:
        self.model.check()
        data.check_model(self.model)
        searches = self.usable_searches().values()
        for search in searches:
            search.check(self.model)
        alone = [search for search in searches if not search.needs_teacher]
        require(bool(alone), f"{self.label} needs a search that works without a teacher.")
        cheapest = min(alone, key=lambda search: search.candidates)
        teacher = self._teacher(data)
        distilled: Distill | Outside | None = None
        if self.distill:
            distilled = Outside.of(data)
        if self.teacher and teacher and self.distill and not distilled:
            distilled = Distill(teacher, next(iter(self.teacher.searches.values())))
            if self.spliced:
                distilled = DistillMore(teacher, distilled.search, distilled, self.spliced)
        tagger = self.model.decoder.tagger
        tags = Tag.of(tagger, data, distilled) if tagger else None
        distilled = tags.distilled if tags else distilled
        start = teacher if self.inherit else None
        first = Train(self.label, self.model, self.schedule, cheapest, data, distilled, start, tags)
        first = replace(first, inherit_decoder=self.inherit and self.inherit_decoder)
        if self.denoising:
            first = replace(first, packed=Pack.of(data, self.denoising))
        if isinstance(self.model.encoder, BertEncoder):
            require(not self.denoising, "A BertEncoder cannot learn to denoise.")
            first = replace(
                first,
                consulted=Consult.of(self.model.encoder.bert, distilled or data, data.origin()),
            )
        guide = self.guide.train(data) if self.guide and teacher else teacher
        first = _pursuing(first, self.objective, guide) or first
        if self.tuning is None:
            return first
        second = replace(
            first,
            schedule=self.tuning.schedule(self.schedule),
            start=None,
            inherit_decoder=False,
            tuned=first,
        )
        return _pursuing(second, self.tuning.objective, guide) or first

    def _teacher(self, data: Tokenize) -> Train | None:
        if self.teacher is None:
            return None
        users = *self.searches.values(), self.objective, self.tuning and self.tuning.objective
        berts = [getattr(e.model.encoder, "bert", None) for e in (self, self.teacher)]
        require(
            berts[1] in (None, berts[0]) or not any(user and user.needs_teacher for user in users),
            f"{self.label} consults {self.teacher.label}, and so needs the same BERT as it.",
        )
        for side in ("encoder", "decoder")[: self.inherit * (1 + self.inherit_decoder)]:
            ours, theirs = (getattr(e.model, side).stack.block for e in (self, self.teacher))
            reads = ours.width if side == "decoder" else None
            require(
                ours.shapes(reads).items() >= theirs.shapes(reads).items(),
                f"{self.label} starts from the {side} of {self.teacher.label}, but their shapes "
                "differ. Change both through size, or add --set inherit=false.",
            )
        return self.teacher.train(data)

    def evaluations(self, data: Tokenize) -> list[Evaluate]:
        """Every search on every test set, or on the validation set where there is none."""
        trained, teacher = self.train(data), self._teacher(data)
        digests: dict[str, str | None] = {
            split: text_digest(*pairs) for split, pairs in data.corpus.tests.items()
        }
        return [
            Evaluate(
                trained,
                search,
                teacher if search.needs_teacher else None,
                digest,
                split,
                name,
                Narrow.of(trained),
            )
            for split, digest in (digests or {"val": None}).items()
            for name, search in self.usable_searches().items()
        ]


def _pursuing(stage: Train, objective: Objective, guide: Train | None) -> Train | None:
    """The stage with this objective, unless that needs a teacher and there is none."""
    objective.check(stage.model)
    if not objective.needs_teacher:
        return replace(stage, objective=objective, teacher=None)
    if guide is None:
        return None
    objective.check_teacher(stage.model, guide.model)
    return replace(stage, objective=objective, teacher=guide)
