"""Where chunks are played: in this thread, in a pool of threads, or on a Dask cluster."""

import os
import pickle
import threading
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from queue import SimpleQueue
from typing import Any, Protocol

import jax

from bayes_damdp.environments import environment_of
from bayes_damdp.errors import InputError, require
from bayes_damdp.runs.assembly import DECISIVE, versions
from bayes_damdp.runs.chunk import Chunk, ChunkRequest, play_chunk
from bayes_damdp.runs.trial import AgentOnProblem, Trial

MAX_LOSSES = 3
"""How often Dask may give up on a chunk, while no other ends, before it is taken to kill its workers."""

type Outcome = tuple[Sequence[Trial], Callable[[], Chunk]]
"""A batch of trials, and the function that returns its chunk or raises its error."""


class Workers(Protocol):
    def submit(self, batch: Sequence[Trial], request: ChunkRequest) -> None:
        """Have a request played."""

    def next(self) -> Outcome:
        """Wait for any request."""

    def stop(self) -> Iterator[tuple[Sequence[Trial], Chunk]]:
        """Drop the requests that are left, and yield what can be saved of them."""


class InTurn:
    """The calling thread: for a user's simulator, which others may not touch, and for an accelerator."""

    def __init__(self) -> None:
        self._waiting: deque[Outcome] = deque()

    def submit(self, batch: Sequence[Trial], request: ChunkRequest) -> None:
        # A trial that has begun goes first, so that few copies of a simulator exist at once.
        add = self._waiting.append if request.simulator is None else self._waiting.appendleft
        add((batch, partial(play_chunk, [trial.setup for trial in batch], request)))

    def next(self) -> Outcome:
        return self._waiting.popleft()

    def stop(self) -> Iterator[tuple[Sequence[Trial], Chunk]]:
        return iter(())


class _Futures:
    """Futures of threads or of Dask, handed back as they end."""

    def __init__(self) -> None:
        self._pending: dict[Any, Sequence[Trial]] = {}
        self._ended: SimpleQueue[Any] = SimpleQueue()

    def watch(self, future: Future[Chunk], batch: Sequence[Trial]) -> None:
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

    def submit(self, batch: Sequence[Trial], request: ChunkRequest) -> None:
        self.watch(
            self._pool.submit(play_chunk, [t.setup for t in batch], request, self._stopped.is_set), batch
        )

    def stop(self) -> Iterator[tuple[Sequence[Trial], Chunk]]:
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
        self._requests, self._losses = dict[Trial, ChunkRequest](), Counter[Trial]()
        self._task = _checking({name: versions()[name] for name in DECISIVE})

    def submit(self, batch: Sequence[Trial], request: ChunkRequest) -> None:
        parts = [[self._send(trial.environment.problem), self._send(trial.setup.agent)] for trial in batch]
        self._requests[batch[0]], pickled = request, require("cloudpickle", "cluster").dumps(request)
        self.watch(self._client.submit(self._task, parts, pickled, pure=False), batch)

    def next(self) -> Outcome:
        """Dask gives up on a task after four of its workers die, even one that only waited on them."""
        while True:
            batch, result = super().next()
            try:
                chunk = result()
            except require("distributed", "cluster").KilledWorker:
                self._losses[batch[0]] += 1
                if self._losses[batch[0]] == MAX_LOSSES:
                    return batch, result
                self._sent = {key: sent for key, sent in self._sent.items() if sent.status != "error"}
                self.submit(batch, self._requests[batch[0]])
            except Exception:
                return batch, result
            else:
                self._losses.clear()
                del self._requests[batch[0]]
                return batch, lambda: chunk  # noqa: B023

    def stop(self) -> Iterator[tuple[Sequence[Trial], Chunk]]:
        if self._client.status == "running":
            self._client.cancel([*self._pending, *self._sent.values()])
        return iter(())

    def _send(self, value: Any) -> Any:
        """Return the future of a value's pickle. Unlike scattered data, it survives a lost worker."""
        if id(value) not in self._sent:
            pickled = require("cloudpickle", "cluster").dumps(value)
            self._sent[id(value)] = self._client.submit(bytes, pickled, pure=False)
        return self._sent[id(value)]


def _checking(expected: dict[str, str]) -> Callable[..., Chunk]:
    """Return the workers' task. A local function travels whole, so it runs whatever version they have."""

    def play_afar(parts: Sequence[Sequence[bytes]], pickled: bytes) -> Chunk:
        from bayes_damdp.runs import assembly, workers

        for name, wanted in expected.items():
            if (found := assembly.versions()[name]) != wanted:
                raise InputError(f"a worker has {name} {found}, and this process {wanted}: install the same")
        return workers._play_afar(parts, pickled)

    return play_afar


def _play_afar(parts: Sequence[Sequence[bytes]], pickled: bytes) -> Chunk:
    request: ChunkRequest = pickle.loads(pickled)
    with jax.enable_x64(request.double):
        return play_chunk(
            [_setup(problem, agent, request.double, request.length) for problem, agent in parts], request
        )


@lru_cache(maxsize=16)
def _setup(problem: bytes, agent: bytes, double: bool, length: int) -> AgentOnProblem:
    return AgentOnProblem(environment_of(pickle.loads(problem)), _agent(agent, double), length)


@lru_cache(maxsize=64)
def _agent(pickled: bytes, double: bool) -> Any:
    """Return the same object each time, since compiled code is found by the identity of its methods."""
    return pickle.loads(pickled)
