"""The ways in which a job ends early. The command line shows each as one line."""

import errno

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class UserError(Exception):
    """A problem that the user can fix. The message names the flag, file or row."""


class Diverged(UserError):
    """Training reached a number that is not finite."""

    def __init__(self, step: int, term: str) -> None:
        super().__init__(
            f"{term} is not finite at step {step}; nothing from that step was saved. "
            "Lower --learning_rate or --consistency_weight, or try --precision=float32."
        )


class Interrupted(Exception):
    """A signal stopped the job, after its work was saved."""

    def __init__(self, what: str, signal: int) -> None:
        super().__init__(f"{what}. The same command carries on.")
        self.signal = signal
