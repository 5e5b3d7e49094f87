"""What loading has to tell the user."""

import logging
from dataclasses import dataclass, field

from torchaam.data.paths import some
from torchaam.errors import InputError

logger = logging.getLogger("torchaam")


@dataclass
class Findings:
    """Problems stop the loading, all in one message. Notes go with the dataset."""

    problems: list[str] = field(default_factory=list)
    _notes: dict[str, list[str]] = field(default_factory=dict)

    def note(self, what: str, subject: object) -> None:
        self._notes.setdefault(what, []).append(str(subject))

    @property
    def notes(self) -> list[str]:
        return [f"{subject}: {what}" for what, all_ in self._notes.items() for subject in dict.fromkeys(all_)]

    def summary(self) -> list[str]:
        return [f"{some(list(dict.fromkeys(subjects)))}: {what}" for what, subjects in self._notes.items()]

    def conclude(self) -> None:
        """Raise the problems if there are any, else log the notes."""
        problems = list(dict.fromkeys(self.problems))
        if len(problems) > 1:
            raise InputError("\n  ".join([f"{len(problems)} problems:", *problems]))
        if problems:
            raise InputError(problems[0])
        if self._notes:
            logger.warning("%s", "\n".join(self.summary()))
