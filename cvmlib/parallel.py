"""A threaded `map`. Decoding, resampling and ONNX Runtime all release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

#: More threads than this gain little, and each holds a decoded film in memory.
MAX_THREADS = 8


def map_films[T](function: Callable[..., T], *iterables: Iterable[Any]) -> Iterator[T]:
    """Apply a function on a thread pool, with a bounded number of pending results.

    Args:
        function: Called with one item of each iterable.
        *iterables: Arguments of equal length.

    Yields:
        The results, in input order.
    """
    thread_count = min(os.cpu_count() or 1, MAX_THREADS)
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(thread_count) as pool:
        for arguments in zip(*iterables, strict=True):
            pending.append(pool.submit(function, *arguments))
            if len(pending) > 2 * thread_count:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
