import json
import shutil
import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from web.browser import ISOLATING, chromium, serving
from web.firefox import firefox


@pytest.fixture(scope="session")
def package(build_dir, absent):
    if not (build_dir / "web" / "weft.js").exists():
        absent("the JavaScript module is not built, for want of esbuild")
    return build_dir / "web"


@pytest.fixture(scope="session")
def site_with(package, build_dir, tmp_path_factory):
    """Starts a server that sends some headers, and gives a function like `site`."""
    folders = {"tests": Path(__file__).parent, "build": build_dir, "tmp": tmp_path_factory.getbasetemp()}

    def address_of(origin, path=None):
        if path is None:
            return origin
        name = next(name for name, folder in folders.items() if path.is_relative_to(folder))
        return f"{origin}/{name}/{path.relative_to(folders[name])}"

    with ExitStack() as servers:
        yield lambda headers: partial(address_of, servers.enter_context(serving(folders, headers)))


@pytest.fixture(scope="session")
def site(site_with):
    """Gives the address of a file or folder of this one, of the build, or of a test's `tmp_path`."""
    return site_with({})


@pytest.fixture(scope="session")
def isolated_site(site_with):
    """The same files, for pages that are cross-origin isolated."""
    return site_with(ISOLATING)


@pytest.fixture(scope="session")
def chromium_page(absent, tmp_path_factory):
    if not shutil.which("chromium"):
        absent("Chromium is not installed")
    with chromium(tmp_path_factory.mktemp("profile")) as page:
        yield page


@pytest.fixture(scope="session")
def firefox_page(absent, tmp_path_factory):
    if not shutil.which("firefox-esr"):
        absent("Firefox is not installed")
    with firefox(tmp_path_factory.mktemp("profile")) as page:
        yield page


@pytest.fixture
def browser():
    """A test that is marked `in_each_browser` replaces this."""
    return "chromium"


@pytest.fixture
def page(request, browser, site):
    """An empty page, which must end with no uncaught error and no warning from the browser."""
    page = request.getfixturevalue(f"{browser}_page")
    page.visit(site())
    page.complaints.clear()
    yield page
    page.evaluate("() => {}")
    assert page.complaints == []


@pytest.fixture(scope="session")
def node(absent):
    """Calls the text of a JavaScript function in Node, as `page.evaluate` does in Chromium."""
    if not shutil.which("node"):
        absent("Node is not installed")

    def evaluate(function, *arguments):
        script = f"console.log(JSON.stringify(await ({function})(...{json.dumps(arguments)}) ?? null));"
        done = subprocess.run(
            ["node", "--expose-gc", "--input-type=module"],
            input=script,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return evaluate
