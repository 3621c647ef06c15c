"""Starts viser's server on exactly the address that is asked for, closed to other sites and to the internet."""

import errno
import io
import logging
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import viser
from websockets.datastructures import Headers

from envspec.compat.viser import refusing
from envspec.errors import EnvspecError

_IP_ADDRESS = re.compile(r"[0-9.]+|\[[0-9a-f:.]+\]")


class _Server(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """viser would open a public tunnel for any client that asks, also where the page has no button for it."""


@contextmanager
def serving(host: str, port: int) -> Iterator[viser.ViserServer]:
    """Serve for the length of a block. The port 0 stands for any that is free."""
    # viser answers any failure by trying the next port, and hangs once it has tried a thousand.
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise _cannot_listen(host, port, error) from None

    logging.getLogger("websockets.server").addFilter(_is_worth_telling)
    with (
        redirect_stdout(io.StringIO()),  # it prints a banner
        refusing(lambda headers: _why_refused(headers, host)),
    ):
        server = _Server(host, port, verbose=False)
    try:
        if port and server.get_port() != port:  # another program has been quicker
            raise _cannot_listen(host, port, OSError(errno.EADDRINUSE, ""))
        server.gui.configure_theme(show_logo=False, show_share_button=False)
        yield server
    finally:
        with redirect_stdout(io.StringIO()):
            server.stop()


def address_of(server: viser.ViserServer) -> str:
    """Give the address for a browser."""
    host = server.get_host()
    return f"http://[{host}]:{server.get_port()}" if ":" in host else f"http://{host}:{server.get_port()}"


def _is_worth_telling(record: logging.LogRecord) -> bool:
    """A browser opens connections ahead of need, and websockets logs a traceback for each that is closed unused.

    viser hides these only once it has had a request.
    """
    return record.msg != "opening handshake failed"


def _why_refused(headers: Headers, host: str) -> str | None:
    """A browser lets any site open a websocket to this machine, and a site can point its own name at this machine."""
    asked_for = ",".join(headers.get_all("Host")).lower()
    name = re.sub(r":[0-9]+$", "", asked_for)  # a forwarded port may have another number
    if name not in ("localhost", host.lower(), socket.gethostname().lower()) and not _IP_ADDRESS.fullmatch(name):
        return "envspec play does not go by this name; open it by its IP address, or give the name as --host"
    if any(origin.lower().partition("://")[2] != asked_for for origin in headers.get_all("Origin")):
        return "envspec play answers only its own page"
    return None


def _cannot_listen(host: str, port: int, error: OSError) -> EnvspecError:
    if error.errno == errno.EADDRINUSE:
        fix = "stop the program that has it, or give another with --port; --port 0 takes any that is free"
        return EnvspecError(f"the port {port} of {host} is in use; {fix}")
    fix = "give an address of this machine as --host, and a --port above 1023"
    return EnvspecError(f"cannot listen on the port {port} of {host}: {error.strerror}; {fix}")
