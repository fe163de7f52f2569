import json
import shutil
import subprocess
from pathlib import Path

import pytest

from web.browser import chromium, serving


@pytest.fixture(scope="session")
def package(build_dir, absent):
    if not (build_dir / "web" / "weft.js").exists():
        absent("the JavaScript module is not built, for want of esbuild")
    return build_dir / "web"


@pytest.fixture(scope="session")
def site(package, build_dir, tmp_path_factory):
    """Gives the address of a file or folder of this one, of the build, or of a test's `tmp_path`."""
    folders = {"tests": Path(__file__).parent, "build": build_dir, "tmp": tmp_path_factory.getbasetemp()}
    with serving(folders) as origin:

        def address_of(path=None):
            if path is None:
                return origin
            name = next(name for name, folder in folders.items() if path.is_relative_to(folder))
            return f"{origin}/{name}/{path.relative_to(folders[name])}"

        yield address_of


@pytest.fixture(scope="session")
def browser(absent, tmp_path_factory):
    if not shutil.which("chromium"):
        absent("Chromium is not installed")
    with chromium(tmp_path_factory.mktemp("profile")) as page:
        yield page


@pytest.fixture
def page(browser, site):
    """An empty page, which must end with no uncaught error and no warning from the browser."""
    browser.visit(site())
    browser.complaints.clear()
    yield browser
    browser.evaluate("() => {}")
    assert browser.complaints == []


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
