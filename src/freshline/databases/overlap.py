"""Letting one stage of a load work while the next is busy."""

import contextlib
import queue
import threading
from collections.abc import Callable, Generator
from typing import TypeVar

T = TypeVar("T")


def read_ahead(
    items: Generator[T], depth: int = 2, meanwhile: Callable[[], None] | None = None
) -> Generator[T]:
    """The same items, made in another thread, at most `depth` ahead.

    `meanwhile` is called once the making has begun, and before any item is given.
    """
    ready: queue.Queue[tuple[T] | BaseException | None] = queue.Queue(depth)
    abandoned = threading.Event()

    def produce() -> None:
        try:
            with contextlib.closing(items):
                for item in items:
                    ready.put((item,))
                    if abandoned.is_set():
                        return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    producer = threading.Thread(target=produce, name="read-ahead", daemon=True)
    producer.start()
    try:
        if meanwhile:
            meanwhile()
        while (made := ready.get()) is not None:
            if isinstance(made, BaseException):
                raise made
            yield made[0]
    finally:
        # The producer's connection must be at rest before its owner closes it.
        abandoned.set()
        while producer.is_alive():
            with contextlib.suppress(queue.Empty):
                ready.get_nowait()
            producer.join(0.01)
