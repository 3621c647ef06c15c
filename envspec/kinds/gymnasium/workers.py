"""Runs objects in worker processes, and calls their methods from here. `worker_pool.py` keeps its lanes so.

Each worker holds one object and answers one request at a time on a pipe. Only the parent decides what a Ctrl-C
means, so workers ignore it; and a worker exits when its parent is gone, whatever its envs are doing.
"""

import os
import pickle
import signal
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn

from envspec.errors import EnvspecError

_SECONDS_TO_CLOSE = 10.0
_SECONDS_BETWEEN_CHECKS = 0.5
# The requests that are not methods of the object.
_OPEN = "open the pool"
_CLOSE = "close the pool"


class WorkerError(EnvspecError, RuntimeError):
    """A worker has stopped, or something could not travel between it and this process."""


class Workers:
    """Some processes, each with an object that has a `close`.

    An env's exception is raised as it is, with the worker's traceback as a note. A `WorkerError` says that a worker has
    stopped, or that something cannot be pickled.
    """

    def __init__(self, makers: Sequence[Callable[[], object]]) -> None:
        """Start a worker for each function, which then makes its object."""
        self._workers: list[_Worker] = []
        self._stopped = "the env is closed"  # why there are no workers, once there are none
        self._parent_id = os.getpid()
        try:
            for _ in makers:
                self._workers.append(_Worker())
            self.call(_OPEN, _OPEN, {worker: (maker,) for worker, maker in enumerate(makers)})
        except BaseException:
            self._kill()
            raise

    def close(self) -> None:
        """Let the idle workers close their envs, and stop the others. This warns where it could raise."""
        self._disown_after_fork()
        idle = [worker for worker in self._workers if not (worker.is_busy or worker.is_torn)]
        deadline = time.monotonic() + _SECONDS_TO_CLOSE
        try:
            for worker in idle:
                with suppress(OSError):
                    worker.send(pickle.dumps((_CLOSE, _CLOSE, ())))
            for worker in idle:
                try:
                    if not worker.pipe.poll(max(0, deadline - time.monotonic())):
                        raise WorkerError(f"it took more than {_SECONDS_TO_CLOSE:g} seconds")
                    reply = worker.receive()
                except (EOFError, OSError):  # it has died, so it holds nothing
                    continue
                except WorkerError as error:
                    reply = pickle.dumps(_Failure.of(error))
                else:
                    worker.process.join(max(0, deadline - time.monotonic()))
                failure = pickle.loads(reply)
                if isinstance(failure, _Failure):
                    warnings.warn(f"a worker could not close its envs: {failure.summary}", stacklevel=2)
        finally:
            self._kill()

    def __reduce__(self) -> NoReturn:
        raise EnvspecError(
            "an env with workers cannot be pickled or copied, as its lanes live in other processes; "
            "copy the pipeline and env.stats, and make a new env from them"
        )

    def call(self, method: str, purpose: str, requests: Mapping[int, tuple[object, ...]]) -> dict[int, Any]:
        """Call a method in some workers, each with its own arguments. `purpose` is what an error calls that.

        This waits for all the replies, so that none is left in a pipe by an error.
        """
        self._disown_after_fork()
        if any(worker.is_torn for worker in self._workers):
            self._stopped = "a message to or from a worker was interrupted"
            self._kill()
        if not self._workers:
            raise WorkerError(f"{self._stopped}; make a new env, with stats=env.stats to keep the statistics")

        try:
            messages = {index: pickle.dumps((method, purpose, request)) for index, request in requests.items()}
        except Exception as error:
            raise _cannot_travel(f"an argument of the lanes' {purpose!r}", error) from error

        replies = {}
        try:
            for index, message in messages.items():
                if self._workers[index].is_busy:  # with a call that was interrupted, whose reply nobody wants
                    self._workers[index].receive()
                self._workers[index].send(message)
            for index in messages:
                replies[index] = self._workers[index].receive()
        except (EOFError, OSError) as error:
            if not self._workers[index].has_died():  # a signal handler raised it, such as a TimeoutError
                raise
            self._stopped = f"worker {index} died with exit code {self._workers[index].process.exitcode}"
            self._kill()
            if method == _OPEN:
                hint = 'is the script guarded by `if __name__ == "__main__":`?'
                raise WorkerError(f"a worker could not start ({self._stopped}); {hint}") from error
            raise WorkerError(f"{self._stopped}. Run without workers= to see why") from error
        return {index: _result_of(purpose, reply) for index, reply in replies.items()}

    def _disown_after_fork(self) -> None:
        """A forked child shares the pipes. Whatever it sent would step or close the envs of its parent."""
        if os.getpid() != self._parent_id:
            self._workers = []
            self._stopped = "this process was forked from the one that the env's workers belong to"

    def _kill(self) -> None:
        workers = self._workers
        self._workers = []
        for worker in workers:
            worker.process.kill()
        for worker in workers:
            worker.process.join()
            worker.pipe.close()


class _Worker:
    """The parent's end of one worker."""

    def __init__(self) -> None:
        context = get_context("spawn")  # forking a process that has threads can deadlock
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end,), name="envspec worker", daemon=True)
        self.process.start()
        far_end.close()
        self.is_busy = False  # it owes a reply
        self.is_torn = False  # a message may have been cut in two, so the pipe cannot be read any more

    def send(self, message: bytes) -> None:
        self.is_torn = self.is_busy = True
        self.pipe.send_bytes(message)
        self.is_torn = False

    def receive(self) -> bytes:
        # Nearly all interrupts come during this wait, where they leave the pipe whole.
        while not self.pipe.poll(_SECONDS_BETWEEN_CHECKS):
            if not self.process.is_alive() and not self.pipe.poll():  # a child of the env may hold the pipe open
                raise EOFError
        self.is_torn = True
        message = self.pipe.recv_bytes()
        self.is_torn = self.is_busy = False
        return message

    def has_died(self) -> bool:
        self.process.join(_SECONDS_TO_CLOSE if self.is_torn else 0)  # its pipe closes just before it exits
        return not self.process.is_alive()


class _Failure(NamedTuple):
    """An exception of a worker, in a form that can always be pickled."""

    summary: str
    trace: str
    pickled: bytes

    @classmethod
    def of(cls, error: BaseException) -> "_Failure":
        pickled = b""
        with suppress(Exception):
            pickled = pickle.dumps(error)
        return cls(_summary(error), "".join(traceback.format_exception(error)), pickled)

    def exception(self) -> BaseException:
        """The exception itself if it arrives unchanged, and otherwise one that quotes it."""
        error: BaseException = WorkerError(f"an env in a worker raised {self.summary}")
        with suppress(Exception):
            original = pickle.loads(self.pickled)
            if _summary(original) == self.summary:
                error = original
        error.add_note(f"In a worker:\n{self.trace}")
        return error


def _summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _cannot_travel(what: str, error: Exception) -> WorkerError:
    return WorkerError(
        f"{what} cannot be pickled between a worker and this process ({_summary(error)}); "
        "use plain data there, as in an env's info, or run without workers="
    )


def _result_of(purpose: str, reply: bytes) -> Any:
    try:
        result = pickle.loads(reply)
    except Exception as error:
        raise _cannot_travel(f"the result of the lanes' {purpose!r}", error) from error
    if isinstance(result, _Failure):
        raise result.exception()
    return result


def _serve(pipe: Connection) -> None:
    """A worker's whole life."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    served: Any = None
    method = ""
    with suppress(EOFError, OSError):  # the parent is gone, or has dropped the pool
        while method != _CLOSE:
            message = pipe.recv_bytes()
            result = None
            try:
                method, purpose, arguments = pickle.loads(message)
                if method == _OPEN:
                    served = arguments[0]()
                elif method == _CLOSE:
                    served.close()
                else:
                    result = getattr(served, method)(*arguments)
                reply = _pickled(purpose, result)
            except (Exception, KeyboardInterrupt) as error:
                reply = pickle.dumps(_Failure.of(error))
            pipe.send_bytes(reply)


def _pickled(purpose: str, result: object) -> bytes:
    try:
        return pickle.dumps(result, pickle.HIGHEST_PROTOCOL)  # which copies an array once less
    except Exception as error:
        raise _cannot_travel(f"the result of the lanes' {purpose!r}", error) from error


def _exit_with_parent() -> None:
    parent = parent_process()
    parent_id = os.getppid()
    # A process that the parent has forked keeps `is_alive` true, so the id is watched too.
    while parent and parent.is_alive() and os.getppid() == parent_id:
        parent.join(_SECONDS_BETWEEN_CHECKS)
    os._exit(1)
