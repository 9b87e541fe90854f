"""What an experiment file returns, and the stages that follow from it."""

from dataclasses import dataclass, field

from natjax.data.corpus import text_digest
from natjax.errors import require
from natjax.models.model import Model
from natjax.pipeline.stages import Distill, Evaluate, Tokenize, Train
from natjax.search.base import Search
from natjax.training.schedule import Schedule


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

    def usable_searches(self) -> dict[str, Search]:
        searches = self.searches.items()
        return {name: s for name, s in searches if self.teacher or not s.needs_teacher}

    def train(self, data: Tokenize) -> Train:
        self.model.check()
        searches = self.usable_searches().values()
        for search in searches:
            search.check(self.model)
        alone = [search for search in searches if not search.needs_teacher]
        require(bool(alone), f"{self.label} needs a search that works without a teacher.")
        cheapest = min(alone, key=lambda search: search.candidates)
        if self.teacher is None:
            return Train(self.label, self.model, self.schedule, cheapest, data)

        teacher = self.teacher.train(data)
        ours, theirs = self.model.encoder.stack, teacher.model.encoder.stack
        require(
            not self.inherit
            or (ours.layers, ours.block.width, ours.block.feed_forward)
            == (theirs.layers, theirs.block.width, theirs.block.feed_forward),
            f"{self.label} starts from the encoder of {teacher.label}, but their shapes differ. "
            "Change both through size, or add --set inherit=false.",
        )
        distilled = Distill(teacher, next(iter(self.teacher.searches.values())))
        return Train(
            self.label,
            self.model,
            self.schedule,
            cheapest,
            data,
            distilled if self.distill else None,
            teacher if self.inherit else None,
        )

    def evaluations(self, data: Tokenize) -> list[Evaluate]:
        """Every search on every test set."""
        trained, teacher = self.train(data), self.teacher.train(data) if self.teacher else None
        return [
            Evaluate(
                trained,
                search,
                teacher if search.needs_teacher else None,
                text_digest(*pairs),
                pairs,
                split,
                name,
            )
            for split, pairs in data.corpus.scored.items()
            for name, search in self.usable_searches().items()
        ]
