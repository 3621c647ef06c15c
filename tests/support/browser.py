"""Drives pages in headless Chromium: a file's, or that of `envspec play`, which runs in a process of its own."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

# The browser looks up no name and calls no service, so a page that tried to fetch from outside would reach nothing.
FLAGS = [
    *("--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update"),
    *("--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--enable-unsafe-swiftshader"),
]
PATIENCE = 60_000  # milliseconds; without a GPU, a browser is slow to draw


@contextmanager
def playing(*arguments, cwd=None):
    """Yield the process and its page's address. It is stopped as Ctrl-C would."""
    command = [sys.executable, "-m", "envspec", "play", *map(str, arguments), "--port", "0"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen(command, text=True, cwd=cwd, env=environment, preexec_fn=_hear_ctrl_c, **pipes)
    try:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        yield process, re.search(r"http://[^;]+", line)[0]
        process.send_signal(signal.SIGINT)
        process.wait(60)
    finally:
        process.kill()


def _hear_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits that it is ignored


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        yield browser
        browser.close()


@contextmanager
def browsing(address, width=1000, height=760, sharpness=0.3):
    """Yield the page, with `requests` and `errors` as lists of all that it has asked for and raised."""
    expect.set_options(timeout=PATIENCE)
    with chromium() as browser:
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(PATIENCE)
        page.requests = []
        page.errors = []
        page.context.on("request", lambda request: page.requests.append(request.url))
        page.on("websocket", lambda socket: page.requests.append(socket.url))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.goto(f"{address}/?fixedDpr={sharpness}")  # few pixels in the 3D view leave the CPU to the test
        expect(page.get_by_role("button", name="Reset", exact=True)).to_be_visible()
        yield page


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose(page, label, option):
    page.get_by_label(label, exact=True).first.click()
    page.get_by_role("option", name=option, exact=True).click()


def number_beside(page, label):
    """The box of a slider or of a number."""
    row = page.locator("label").filter(has_text=re.compile(f"^(● )?{re.escape(label)}$")).locator("xpath=../../..")
    return row.locator("input:not([type=hidden])")


def shows(page, text):
    expect(page.get_by_text(text).first).to_be_visible()
