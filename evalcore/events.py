"""How long work tells its caller what is going on."""


class Progress:
    """Ignores everything. A front end overrides what it wants to show."""

    def note(self, message: str) -> None:
        """Something the user should read before or while the work goes on."""

    def advance(self, task: str, done: int, total: int, *, in_bytes: bool = False) -> None:
        """`task` has come to `done` of `total`. It is over once they are equal."""

    def run_started(self, run_id: str, folder: str) -> None:
        """A run has been given its folder, and its trials follow."""

    def trial_started(self, trial_id: str) -> None:
        """An agent has begun on this trial."""

    def trial_ended(self, trial_id: str, status: str, done: int, total: int) -> None:
        """This trial is graded and stored, which makes `done` of the run's `total`."""
