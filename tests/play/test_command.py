"""The command and its server, without a browser. tests/play/in_browser.py has the page."""

import logging
import re
import socket
import sys
import urllib.request
from contextlib import closing

import pytest
import viser._viser
from browser import playing
from helpers import EXAMPLES, ROOT, cli
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from envspec.play.server import serving

QUADRUPED = EXAMPLES / "quadruped.yaml"


def test_the_manuals_command_serves_on_loopback_and_ends_quietly_at_ctrl_c():
    arguments = re.search(r"\$ envspec play (.*)", (ROOT / "docs/play.md").read_text())[1].split()
    with playing(*arguments, cwd=ROOT) as (process, address):
        assert address.startswith("http://127.0.0.1:")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert direct.open(address).headers.get_content_type() == "text/html"
        port = int(address.rpartition(":")[2])
        socket.create_server(("127.0.0.2", port)).close()  # which a server on every interface would not leave free
    assert (process.returncode, process.stdout.read(), process.stderr.read()) == (130, "", "cut short by SIGINT\n")
    socket.create_server(("127.0.0.1", port)).close()


def test_a_port_in_use_is_an_error():
    with closing(socket.create_server(("127.0.0.1", 0))) as taken:
        port = taken.getsockname()[1]
        result = cli("play", QUADRUPED, "--port", port)
    assert result.exit_code == 1
    assert f"error: the port {port} of 127.0.0.1 is in use" in result.stderr and "--port" in result.stderr


@pytest.mark.parametrize(
    ("option", "value", "words"), [("--variant", "icy", "did you mean 'ice'"), ("--policy", "none.zip", "no such file")]
)
def test_a_wrong_name_is_refused_before_anything_is_shown(option, value, words):
    result = cli("play", QUADRUPED, "--port", 0, option, value)
    assert (result.exit_code, result.stdout) == (1, "") and words in result.stderr


def test_a_missing_viewer_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mjviser", None)
    result = cli("play", QUADRUPED, "--port", 0)
    assert result.exit_code == 1 and "needs mjviser" in result.stderr and '".[play]"' in result.stderr


def test_no_client_can_have_a_tunnel_opened(monkeypatch):
    monkeypatch.setattr(viser._viser, "ViserTunnel", lambda *_: pytest.fail("a tunnel was opened"))
    with serving("127.0.0.1", 0) as server:
        assert server.request_share_url() is None


def is_let_in(server, name, origin):
    """Open the server's websocket on loopback, as a page from `origin` does that knows the server by a name."""
    with socket.create_connection(("127.0.0.1", server.get_port())) as link:
        try:
            connect(f"ws://{name}", sock=link, origin=origin, subprotocols=[f"viser-v{viser.__version__}"]).close()
        except InvalidStatus as refusal:
            assert refusal.response.status_code == 403 and b"envspec play" in refusal.response.body
            return False
    return True


def test_a_connection_that_a_browser_opens_ahead_and_never_uses_prints_no_traceback(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("websockets.server"), "filters", [])  # viser adds one at a first request
    with serving("127.0.0.1", 0) as server, socket.create_connection(("127.0.0.1", server.get_port())) as link:
        link.shutdown(socket.SHUT_WR)
        link.recv(1000)
    assert caplog.text == ""


def test_only_the_page_itself_reaches_the_scene_and_the_controls():
    with serving("127.0.0.1", 0) as server:
        own = f"127.0.0.1:{server.get_port()}"
        for name in (own, "localhost:9000", "[::1]:9000", socket.gethostname()):  # as through a forwarded port
            assert is_let_in(server, name, f"http://{name}")
        assert is_let_in(server, own, None)  # a script of the user's
        for origin in ("http://other.invalid", "http://127.0.0.1:1", "null"):
            assert not is_let_in(server, own, origin)
        for name in ("other.invalid:8080", "127.0.0.1.other.invalid"):
            assert not is_let_in(server, name, f"http://{name}")
