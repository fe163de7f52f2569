"""Headless Firefox, driven through Marionette, with the same methods as browser.py's page."""

import base64
import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

from web.browser import PATIENCE_SECONDS, ScriptError

PREFERENCES = {
    "marionette.port": 0,
    "dom.webgpu.enabled": True,
    "gfx.webgpu.ignore-blocklist": True,
    "media.autoplay.default": 0,
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
    # It reaches nothing but the loopback address.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}
# `eval` leaves Marionette's sandbox for the page itself.
EVALUATE = """return window.eval(`(async () => JSON.stringify({ value: await ${arguments[0]} }))()
    .catch((error) => JSON.stringify({ error: [error, error?.stack].join(" at ") }))`);"""
LISTEN = """() => {
    window.complaints = [];
    addEventListener("error", (event) => complaints.push(event.message));
    addEventListener("unhandledrejection", (event) => complaints.push(`${event.reason}`));
}"""


class Page:
    """One tab. `complaints` collects the errors that it has left uncaught since it loaded."""

    def __init__(self, stream):
        self._stream = stream
        self.complaints = []
        self._next_message()
        milliseconds = 1000 * PATIENCE_SECONDS
        self._command("NewSession", timeouts={"script": milliseconds, "pageLoad": milliseconds})

    def _next_message(self):
        length = b""
        while (digit := self._stream.read(1)) != b":":
            assert digit, "Firefox has ended"
            length += digit
        return json.loads(self._stream.read(int(length)))

    def _command(self, name, **parameters):
        request = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(request), request))
        self._stream.flush()
        *_, error, result = self._next_message()
        assert error is None, error
        return result.get("value")

    def _value_of(self, expression):
        answer = json.loads(self._command("ExecuteScript", script=EVALUATE, args=[expression]))
        if "error" in answer:
            raise ScriptError(answer["error"])
        return answer.get("value")

    def visit(self, address):
        self._command("Navigate", url=address)
        self._value_of(f"({LISTEN})()")

    def evaluate(self, function, *arguments):
        value = self._value_of(f"({function})(...{json.dumps(arguments)})")
        self.complaints += self._value_of("complaints.splice(0)")
        return value

    def screenshot(self):
        return base64.b64decode(self._command("TakeScreenshot", full=False))


def wait_for_port(browser, profile):
    announcement, deadline = profile / "MarionetteActivePort", time.monotonic() + PATIENCE_SECONDS
    while not (announcement.exists() and announcement.read_text()):
        assert browser.poll() is None, "Firefox has ended"
        assert time.monotonic() < deadline, "Firefox does not answer"
        time.sleep(0.1)
    return int(announcement.read_text())


@contextmanager
def firefox(profile):
    """Yields the page of a new browser, whose WebGPU adapter is Vulkan's."""
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in PREFERENCES.items()]
    (profile / "user.js").write_text("\n".join(lines))
    command = ["firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", profile]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}, start_new_session=True, **quiet) as browser:
        try:
            address = ("127.0.0.1", wait_for_port(browser, profile))
            with socket.create_connection(address, 2 * PATIENCE_SECONDS) as line, line.makefile("rwb") as stream:
                yield Page(stream)
        finally:
            os.killpg(browser.pid, signal.SIGKILL)
