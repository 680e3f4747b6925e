"""Where stretches are played: in this thread, in a pool of threads, or on a Dask cluster."""

import os
import pickle
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from queue import SimpleQueue
from typing import Any, Protocol

import jax

from bayes_damdp.errors import InputError, require
from bayes_damdp.runs.arena import arena_of
from bayes_damdp.runs.stretch import Order, Stretch, advance
from bayes_damdp.runs.trial import Match, Trial

type Outcome = tuple[Sequence[Trial], Callable[[], Stretch]]
"""A batch of trials, and the function that returns its stretch or raises its error."""


class Workers(Protocol):
    def submit(self, batch: Sequence[Trial], order: Order) -> None:
        """Have an order played."""

    def next(self) -> Outcome:
        """Wait for any order."""

    def stop(self) -> Iterator[tuple[Sequence[Trial], Stretch]]:
        """Drop the orders that are left, and yield what can be saved of them."""


class InTurn:
    """The calling thread: for a user's simulator, which others may not touch, and for an accelerator."""

    def __init__(self) -> None:
        self._waiting: deque[Outcome] = deque()

    def submit(self, batch: Sequence[Trial], order: Order) -> None:
        self._waiting.append((batch, partial(advance, [trial.match for trial in batch], order)))

    def next(self) -> Outcome:
        return self._waiting.popleft()

    def stop(self) -> Iterator[tuple[Sequence[Trial], Stretch]]:
        return iter(())


class _Futures:
    """Futures of threads or of Dask, handed back as they end."""

    def __init__(self) -> None:
        self._pending: dict[Any, Sequence[Trial]] = {}
        self._ended: SimpleQueue[Any] = SimpleQueue()

    def watch(self, future: Future[Stretch], batch: Sequence[Trial]) -> None:
        self._pending[future] = batch
        future.add_done_callback(self._ended.put)

    def next(self) -> Outcome:
        future = self._ended.get()
        return self._pending.pop(future), future.result


class Threads(_Futures):
    """A thread for each core that this process may use."""

    def __init__(self) -> None:
        super().__init__()
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._pool, self._stopped = ThreadPoolExecutor(cores or 1), threading.Event()

    def submit(self, batch: Sequence[Trial], order: Order) -> None:
        self.watch(self._pool.submit(advance, [t.match for t in batch], order, self._stopped.is_set), batch)

    def stop(self) -> Iterator[tuple[Sequence[Trial], Stretch]]:
        self._stopped.set()
        self._pool.shutdown(cancel_futures=True)
        for future, batch in self._pending.items():
            if not future.cancelled() and future.exception() is None:
                yield batch, future.result()


class Cluster(_Futures):
    """A Dask client's workers. Everything travels as messages, so they need no shared disk."""

    def __init__(self, client: Any) -> None:
        super().__init__()
        if not isinstance(client, require("distributed", "cluster").Client):
            raise InputError(f"client must be a dask.distributed.Client, not {type(client).__name__}")
        if not client.nthreads():
            warnings.warn("the cluster has no workers yet: waiting for one", stacklevel=2)
        self._client, self._sent = client, dict[int, Any]()

    def submit(self, batch: Sequence[Trial], order: Order) -> None:
        parts = [[self._send(trial.match.arena.problem), self._send(trial.match.agent)] for trial in batch]
        self.watch(self._client.submit(_advance_afar, parts, pickle.dumps(order), pure=False), batch)

    def stop(self) -> Iterator[tuple[Sequence[Trial], Stretch]]:
        if self._client.status == "running":
            self._client.cancel([*self._pending, *self._sent.values()])
        return iter(())

    def _send(self, value: Any) -> Any:
        """Return the future of a value's pickle. Unlike scattered data, it survives a lost worker."""
        if id(value) not in self._sent:
            pickled = require("cloudpickle", "cluster").dumps(value)
            self._sent[id(value)] = self._client.submit(bytes, pickled, pure=False)
        return self._sent[id(value)]


def _advance_afar(parts: Sequence[Sequence[bytes]], pickled: bytes) -> Stretch:
    order: Order = pickle.loads(pickled)
    with jax.enable_x64(order.double):
        return advance(
            [_match(problem, agent, order.double, order.length) for problem, agent in parts], order
        )


@lru_cache(maxsize=16)
def _match(problem: bytes, agent: bytes, double: bool, length: int) -> Match:
    return Match(arena_of(pickle.loads(problem)), _agent(agent, double), length)


@lru_cache(maxsize=64)
def _agent(pickled: bytes, double: bool) -> Any:
    """Return the same object each time, since compiled code is found by the identity of its methods."""
    return pickle.loads(pickled)
