"""How our processes end."""

from __future__ import annotations

import ctypes
import signal

FINISHED, REFUSED = 0, 2
"""Exit codes that end the graph: the work is done, or a user must mend something. After any other, a node restarts."""
PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def end_with_parent(by: signal.Signals) -> None:
    """Linux sends this process that signal when the thread that started it ends, even if that was killed outright."""
    _prctl(PR_SET_PDEATHSIG, by)


def interrupt_once() -> None:
    """SIGINT and SIGTERM both raise KeyboardInterrupt, and a second signal does not break into the clean-up.

    That holds also for a shell's background job, which starts with SIGINT ignored.
    """

    def interrupt(*_: object) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
