"""Headless Chromium, driven through its debugging pipe, and a server on the loopback address for it to visit."""

import base64
import json
import os
import select
import signal
import subprocess
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

FLAGS = """--headless --remote-debugging-pipe --enable-unsafe-webgpu --enable-features=Vulkan --use-vulkan=swiftshader
    --use-angle=swiftshader --enable-unsafe-swiftshader --disable-gpu-watchdog --disable-quic --no-first-run
    --disable-background-networking --disable-component-update --disable-sync --no-proxy-server
    --js-flags=--expose-gc --use-fake-device-for-media-stream --use-fake-ui-for-media-stream"""
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
PATIENCE_SECONDS = 300
ISOLATING = {"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp"}


class ScriptError(Exception):
    """What a page threw."""


@contextmanager
def serving(folders, headers=None):
    """Serves each folder under its name, and an empty page at the root. Yields the address."""

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            name, _, rest = urlsplit(path).path[1:].partition("/")
            if name not in folders:
                return os.devnull
            self.directory = str(folders[name])
            return super().translate_path(f"/{rest}")

        def guess_type(self, path):
            return "text/html" if path == os.devnull else super().guess_type(path)

        def end_headers(self):
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            super().end_headers()

        def log_message(self, *words):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Page:
    """One tab. `complaints` collects its uncaught errors, and the browser's own warnings, WebGPU's among them."""

    def __init__(self, browser):
        self._browser = browser
        self._received = b""
        self._session = {}
        self._last_id = 0
        self.complaints = []
        target = self.command("Target.createTarget", url="about:blank")
        self._session = self.command("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log"):
            self.command(f"{domain}.enable")

    def _next_message(self):
        while b"\0" not in self._received:
            assert select.select([self._browser.stdout], [], [], PATIENCE_SECONDS)[0], "Chromium does not answer"
            chunk = self._browser.stdout.read(1 << 20)
            assert chunk, "Chromium has ended"
            self._received += chunk
        text, _, self._received = self._received.partition(b"\0")
        message = json.loads(text)
        event, details = message.get("method"), message.get("params")
        assert event != "Inspector.targetCrashed", "the page crashed"
        if event == "Runtime.exceptionThrown":
            self.complaints.append(details["exceptionDetails"])
        if event == "Log.entryAdded" and details["entry"]["level"] in ("warning", "error"):
            self.complaints.append(details["entry"]["text"])
        return message

    def command(self, method, **params):
        """One call of the DevTools protocol."""
        self._last_id += 1
        request = json.dumps({"id": self._last_id, "method": method, "params": params} | self._session).encode() + b"\0"
        while request:
            request = request[self._browser.stdin.write(request) :]
        while (message := self._next_message()).get("id") != self._last_id:
            pass
        assert "result" in message, message
        return message["result"]

    def visit(self, address):
        self.command("Page.navigate", url=address)
        while self._next_message().get("method") != "Page.loadEventFired":
            pass

    def evaluate(self, function, *arguments):
        """Calls the text of a JavaScript function, and awaits it. Values travel as JSON."""
        expression = f"({function})(...{json.dumps(arguments)})"
        answer = self.command("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        if "exceptionDetails" in answer:
            raise ScriptError(answer["exceptionDetails"]["exception"].get("description", answer["exceptionDetails"]))
        return answer["result"].get("value")

    def screenshot(self):
        """The bytes of a PNG file."""
        return base64.b64decode(self.command("Page.captureScreenshot")["data"])


@contextmanager
def chromium(profile):
    """Yields the page of a new browser, whose WebGPU adapter is SwiftShader."""
    words = [*FLAGS.split(), ONLY_LOOPBACK, f"--user-data-dir={profile}"] + ["--no-sandbox"] * (os.geteuid() == 0)
    # It reads its commands from descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *words]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, start_new_session=True, **pipes) as browser:
        try:
            yield Page(browser)
        finally:
            os.killpg(browser.pid, signal.SIGKILL)
