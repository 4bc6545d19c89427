"""Where points are measured. Each function yields results in the order that they finish."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed

from .._core import Error
from .grid import Point
from .subject import Row, Subject, evaluate

CONNECT_SECONDS = 10


def on_threads(
    subject: Subject, points: Mapping[str, Point], jobs: int
) -> Iterator[tuple[str, Row]]:
    """Threads share one quantized model, and the driver runs without the GIL."""
    subject.quantized()
    pool = ThreadPoolExecutor(jobs)
    try:
        keys = {pool.submit(evaluate, subject, point): key for key, point in points.items()}
        for future in as_completed(keys):
            yield keys[future], future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def on_cluster(
    subject: Subject, points: Mapping[str, Point], address: str
) -> Iterator[tuple[str, Row]]:
    import distributed

    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        remedy = "start one with `dask scheduler`, and give the address that it prints"
        raise Error(f"{address}: no Dask scheduler answers there; {remedy}") from error
    with client:
        # Unlike scattered data, the result of a task is made again if its worker is lost.
        shared = client.submit(_itself, subject, pure=False)
        futures = client.map(_evaluate_point, list(points.values()), subject=shared, pure=False)
        keys = dict(zip(futures, points, strict=True))
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield keys[future], future.result()
            except distributed.KilledWorker:
                yield keys[future], {"status": "failed", "reason": "each worker that took it died"}


def _itself(subject: Subject) -> Subject:
    return subject


def _evaluate_point(point: Point, subject: Subject) -> Row:
    return evaluate(subject, point)
