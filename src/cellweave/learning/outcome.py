"""What came of training a model, in figures and in words."""

from dataclasses import dataclass

from cellweave.models.builtin.model import Model
from cellweave.words import counted

_MOST_LOST = 0.1


@dataclass(frozen=True)
class Outcome:
    """The average precision on the `held` objects that were not trained on, before and after training."""

    before: float
    after: float
    held: int
    lost: float
    """The share of the starting model's sure objects, with no label, that the new one does not find."""

    @property
    def improved(self) -> bool:
        """Whether the new model is at least as good, and so takes the place of the old."""
        return self.held > 0 and self.after > 0 and self.after >= self.before and self.lost <= _MOST_LOST

    @property
    def sentence(self) -> str:
        if not self.held:
            return (
                "The model stays as it was: one object is too few to check a new model on. Label 10 or more."
            )
        score = (
            f"Average precision on {counted(self.held, 'objects')} held back from training: "
            f"{self.before:.2f} before, {self.after:.2f} after."
        )
        if self.improved:
            return score
        cause = "is worse" if self.after < self.before else "is no better"
        if self.lost > _MOST_LOST and self.after >= self.before:
            cause = f"loses {self.lost:.0%} of the unlabelled objects"
        return f"{score} The new model {cause}, so the model stays as it was. Label more objects."


class TrainedModel(Model):
    """The model that training hands over, with its `outcome`."""

    def __init__(self, model: Model, outcome: Outcome) -> None:
        super().__init__(model.data, model.device, model.name)
        self.outcome = outcome

    def __reduce__(self) -> tuple[type, tuple[bytes, str, str]]:
        return Model, (self.data, self.device, self.name)
