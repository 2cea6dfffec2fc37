"""One warm worker for many runs, since each start imports torch."""

from contextlib import contextmanager

from dtconform.conformance.workers import Workers


class _Lasting(Workers):
    def close(self, kill=False):
        """Not at the end of a run."""


@contextmanager
def shared_worker():
    """Yields a stand-in for `workers_for`. The worker keeps the folder and environment of its first run."""
    workers = _Lasting(1)
    try:
        yield lambda ref, settings: workers
    finally:
        Workers.close(workers, kill=True)
