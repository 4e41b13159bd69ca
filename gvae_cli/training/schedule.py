"""How much of a run is spent, its learning rate, and when it stops early."""

from statistics import median

from gvae_cli.config.schema import TrainConfig
from gvae_cli.storage.header import Best, Cooling, Position

LEAST_MISSES = 3
"""However short the patience, this many validations in a row must fail to improve."""


def learning_rate(config: TrainConfig, progress: float) -> float:
    """Once `progress` of the budget is spent: a rise, a plateau and a fall."""
    rising = progress / config.warmup if config.warmup else 1
    falling = (1 - progress) / config.cooldown if config.cooldown else 1
    return config.lr * max(0, min(rising, 1, falling))


class Schedule:
    """All of its state is its `position`, so that a resumed run decides as an unbroken one would."""

    def __init__(self, config: TrainConfig, steps: int, position: Position) -> None:
        self.config, self.steps = config, steps
        self.step, self.seconds = position.step, position.seconds
        self.best, self.recent, self.cooling = position.best, position.recent, position.cooling

    def position(self, finished: bool) -> Position:
        return Position(
            step=self.step,
            seconds=self.seconds,
            finished=finished,
            best=self.best,
            recent=self.recent,
            cooling=self.cooling,
        )

    def cooled(self, cooling: Cooling, ahead: float) -> float:
        return (self.step + ahead - cooling.step) / cooling.steps

    def progress(self, ahead: float = 0) -> float:
        """The share of the budget that is spent. An early end hurries it to 1, and the parts' schedules with it."""
        spent = (self.step + ahead) / self.steps if self.steps else self.seconds / (60 * (self.config.minutes or 1))
        if self.cooling is None:
            return spent
        return max(spent, 1 - (1 - self.cooling.progress) * (1 - self.cooled(self.cooling, ahead)))

    @property
    def over(self) -> bool:
        return self.progress() >= 1

    def learning_rate(self, ahead: float = 0) -> float:
        if self.cooling is None:
            return learning_rate(self.config, self.progress(ahead))
        return learning_rate(self.config, self.cooling.progress) * (1 - self.cooled(self.cooling, ahead))

    @property
    def validates(self) -> bool:
        return self.over or self.step % (self.config.validate_every or self.step + 1) == 0

    def improved(self, loss: float) -> bool:
        """Note a validation loss, and say whether it is the best that a run with patience has had."""
        if not (patience := self.config.patience):
            return False
        progress = self.progress()
        self.recent = (*(each for each in self.recent if each[0] >= progress - 2 * patience), (progress, loss))
        if self.best and loss >= self.best.loss:
            return False
        self.best = Best(step=self.step, progress=progress, loss=loss)
        return True

    @property
    def falling(self) -> bool:
        """Whether recent losses trend down. One lucky validation can stay the best long after it is outgrown."""
        losses, half = [loss for _, loss in self.recent], len(self.recent) // 2
        return half > 0 and median(losses[half:]) < median(losses[:half])

    def starts_cooling(self) -> bool:
        """If patience has run out, begin an early end that is half as long as the way to the best model."""
        best, every = self.best, self.config.validate_every or 1
        if best is None or self.cooling or self.over or self.falling:
            return False
        waited = self.progress() - best.progress >= self.config.patience
        missed = self.step - best.step >= LEAST_MISSES * every
        steps = every * max(2, round(best.step / 2 / every))
        if waited and missed and not (self.steps and self.step + steps >= self.steps):
            self.cooling = Cooling(step=self.step, progress=self.progress(), steps=steps, origin=best.step)
        return self.cooling is not None
