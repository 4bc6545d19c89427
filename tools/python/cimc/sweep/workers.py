"""Where points are measured."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, Protocol

from .._core import Error
from .figures import Row
from .grid import Point
from .subject import Subject, evaluate

CONNECT_SECONDS = 10


class Workers(Protocol):
    def measure(self, subject: Subject, points: Mapping[str, Point]) -> Iterator[tuple[str, Row]]:
        """Yields each point's key and result, in the order that they finish."""

    def close(self) -> None: ...


class Threads:
    """Threads share one quantized model, and the driver runs without the GIL."""

    def __init__(self, jobs: int | None) -> None:
        self._pool = ThreadPoolExecutor(jobs or len(os.sched_getaffinity(0)))

    def measure(self, subject: Subject, points: Mapping[str, Point]) -> Iterator[tuple[str, Row]]:
        subject.quantized()
        keys = {self._pool.submit(evaluate, subject, point): key for key, point in points.items()}
        for future in as_completed(keys):
            yield keys[future], future.result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class Cluster:
    """It connects only once there is a point to measure."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._client: Any = None
        self._sent: dict[int, Any] = {}  # By the identity of a subject.

    def measure(self, subject: Subject, points: Mapping[str, Point]) -> Iterator[tuple[str, Row]]:
        import distributed

        client = self._client = self._client or self._connect()
        if id(subject) not in self._sent:
            # Unlike scattered data, the result of a task is made again if its worker is lost.
            self._sent[id(subject)] = client.submit(_itself, subject, pure=False)
        shared = self._sent[id(subject)]
        futures = client.map(_evaluate_point, list(points.values()), subject=shared, pure=False)
        keys = dict(zip(futures, points, strict=True))
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield keys[future], future.result()
            except distributed.KilledWorker:
                yield keys[future], {"status": "failed", "reason": "each worker that took it died"}

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _connect(self) -> Any:
        import distributed

        try:
            return distributed.Client(self._address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            remedy = "start one with `dask scheduler`, and give the address that it prints"
            raise Error(f"{self._address}: no Dask scheduler answers there; {remedy}") from error


def _itself(subject: Subject) -> Subject:
    return subject


def _evaluate_point(point: Point, subject: Subject) -> Row:
    return evaluate(subject, point)
