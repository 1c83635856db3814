"""A real Jupyter server on loopback, and a notebook open in Chromium. The browser tests and the benchmark share it."""

import contextlib
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

from workbench.panels.payload import MIME

ROOT = Path(__file__).parents[2]
PATIENCE = 90_000
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/docmanager-extension:plugin": {"autosave": False},
    "@jupyterlab/apputils-extension:themes": {"adaptive-theme": True},
}

# An animation, drawn on the CPU, that competes with the page's start and outlasts it.
SPLASH = "@jupyterlab/apputils-extension:splash"

# Notebook 7.7 reports the first two from its own start-up code, before any output is drawn. The widget manager
# reports the last for any notebook that opens with no kernel.
JUPYTERS_OWN = re.compile(
    r"(Failed to restore the file browser|Cannot read properties of undefined \(reading 'schema'\)).*notebook_core"
    r"|Cannot read properties of null \(reading 'kernel'\)\n[^\n]*\n[^\n]*/jupyterlab-manager/",
    re.DOTALL,
)

expect.set_options(timeout=PATIENCE)


@contextlib.contextmanager
def chromium():
    """The system's Chromium, or else the one that `playwright install chromium` fetched."""
    system = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=system, args=["--disable-gpu"])
        yield browser
        browser.close()


class Server:
    """Serves JupyterLab and Notebook 7 from `home`, with none of the user's own settings."""

    def __init__(self, home):
        self.files = home / "files"
        self.files.mkdir(parents=True)
        self.page_config = home / "config/labconfig/page_config.json"
        self.token = secrets.token_hex(16)
        for plugin, values in SETTINGS.items():
            file = home / "config/lab/user-settings" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(values))
        # The build in this checkout, whatever was installed.
        (home / "data/labextensions").mkdir(parents=True)
        (home / "data/labextensions/kernel-workbench").symlink_to(ROOT / "extensions/labextension")
        environment = {
            **os.environ,
            "JUPYTER_CONFIG_DIR": str(home / "config"),
            "JUPYTER_DATA_DIR": str(home / "data"),
            "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
            "JUPYTER_PREFER_ENV_PATH": "0",
            "JUPYTER_TOKEN": self.token,
            "IPYTHONDIR": str(home / "ipython"),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }
        flags = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
        flags += ["--JupyterNotebookApp.expose_app_in_browser=True", "--LabApp.extension_manager=readonly"]
        flags += ["--LanguageServerManager.autodetect=False"]
        with (home / "server.log").open("w") as log:
            command = [sys.executable, "-m", "jupyterlab", *flags]
            self.process = subprocess.Popen(command, cwd=self.files, env=environment, stdout=log, stderr=log)
        self.url = self._address(home)

    def _address(self, home):
        deadline = time.monotonic() + PATIENCE / 1000
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(StopIteration, ValueError):
                return json.loads(next((home / "runtime").glob("jpserver-*.json")).read_text())["url"]
            time.sleep(0.1)
        self.stop()
        raise RuntimeError(f"JupyterLab did not start:\n{(home / 'server.log').read_text()}")

    def enable_extension(self, enabled):
        """As `jupyter labextension disable` does. It holds for the pages that load from now on."""
        self.page_config.parent.mkdir(exist_ok=True)
        disabled = {SPLASH: True, "kernel-workbench": not enabled}
        self.page_config.write_text(json.dumps({"disabledExtensions": disabled, "buildCheck": False}))

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def write(self, cells):
        """Saves a notebook, given as one or as its cells' sources, and gives its name."""
        notebook = cells
        if isinstance(cells, list):
            notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in cells])
            notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        name = f"notebook-{uuid.uuid4().hex[:6]}.ipynb"
        nbformat.write(notebook, self.files / name)
        return name


class Tab:
    """One notebook in one browser tab. `errors` gathers what the page reports."""

    def __init__(self, browser, server, name, *, app="lab", width=1440, height=1100, dark=False, extension=True):
        self.server, self.name, self.app, self.extension = server, name, app, extension
        size = {"width": width, "height": height}
        self.context = browser.new_context(viewport=size, color_scheme="dark" if dark else "light")
        self.context.set_default_timeout(PATIENCE)
        self.page = self.context.new_page()
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(f"{error}\n{error.stack}"))
        self.page.on("console", self._logged)
        server.enable_extension(extension)
        place = f"lab/workspaces/{uuid.uuid4().hex[:8]}/tree" if app == "lab" else "notebooks"
        self.page.goto(f"{server.url}{place}/{name}?token={server.token}")
        self.ready()

    def _logged(self, message):
        if message.type == "error":
            self.errors.append(f"{message.text} ({message.location['url']})")

    def ready(self):
        self.until("window.jupyterapp?.shell.currentWidget?.context?.isReady")
        self.notebook("await jupyterapp.restored; await panel.sessionContext.ready")

    def until(self, condition, argument=None):
        """Sees a condition come true within 25 ms, where `expect` backs off to one look a second."""
        self.page.wait_for_function(condition, arg=argument, polling=25)

    @contextlib.contextmanager
    def beside(self, notebook, *, height):
        """Opens another notebook in this page, with no kernel. Meanwhile the other methods mean that one."""
        size = self.page.viewport_size
        self.page.set_viewport_size({**size, "height": height})
        self.notebook(
            """const kernelPreference = { shouldStart: false, canStart: false };
            const other = await jupyterapp.commands.execute("docmanager:open", { path: given, kernelPreference });
            await other.context.ready;""",
            name := self.server.write(notebook),
        )
        self.until("name => jupyterapp.shell.currentWidget?.context.path === name", name)
        try:
            yield
        finally:
            self.page.set_viewport_size(size)
            self.notebook(
                "panel.dispose(); await jupyterapp.commands.execute('docmanager:open', given)", {"path": self.name}
            )
            self.until("name => jupyterapp.shell.currentWidget?.context.path === name", self.name)

    def command(self, name):
        self.notebook("await jupyterapp.commands.execute(given)", name)

    def notebook(self, script, argument=None):
        """Evaluates `script` with `panel`, the front end's notebook widget, and `given` in scope."""
        # Playwright puts no limit on an evaluation.
        late = f"new Promise((_, fail) => setTimeout(fail, {PATIENCE}, new Error('The page did not answer.')))"
        work = f"(async (panel) => {{ {script} }})(jupyterapp.shell.currentWidget)"
        return self.page.evaluate(f"given => Promise.race([{work}, {late}])", argument)

    def run(self, *indices):
        for index in indices:
            self.notebook("panel.content.activeCellIndex = given", index)
            self.command("notebook:run-cell")

    def source(self, index):
        return self.notebook("return panel.model.cells.get(given).sharedModel.getSource()", index)

    def edit(self, index, source):
        self.notebook("panel.model.cells.get(given[0]).sharedModel.setSource(given[1])", [index, source])

    def python(self, code):
        """Runs code in the notebook's kernel, outside any cell, and gives what it printed."""
        return self.notebook(
            """const future = panel.sessionContext.session.kernel.requestExecute({ code: given });
            let text = "";
            future.onIOPub = ({ content }) => void (text += content.text ?? content.evalue ?? "");
            await future.done;
            return text.trim();""",
            code,
        )

    def cell(self, index):
        return self.page.locator(f'[id="{self.notebook("return panel.id")}"] .jp-Cell').nth(index)

    def panel(self, index, state="live"):
        """A cell's panel, once it is in this state."""
        idle = f'.wb-panel[data-state="{state}"]'
        cell = "jupyterapp.shell.currentWidget.content.widgets[index]?.node"
        self.until(f"([index, idle]) => {cell}?.querySelector(idle)", [index, idle])
        return self.cell(index).locator(".wb-panel")

    def save(self):
        self.notebook("await panel.context.save()")
        return nbformat.read(self.server.files / self.name, as_version=4)

    def reload(self):
        self.server.enable_extension(self.extension)
        self.page.reload()
        self.ready()

    def take_errors(self):
        errors, self.errors = self.errors, []
        return [error for error in errors if not JUPYTERS_OWN.match(error)]

    def close(self):
        errors = self.take_errors()
        self.notebook("await panel.sessionContext.shutdown()")
        self.context.close()
        return errors


def pane(panel, title):
    return panel.locator(f'[data-pane="{title}"]')


def control(panel, label):
    return panel.get_by_label(label, exact=True)


def fact(panel, label):
    return panel.locator(f'[data-fact="{label}"]')


def press(panel, label):
    panel.get_by_role("button", name=label, exact=True).click()


def show(tab, source, state="live"):
    """Runs `source` in a new second cell, in place of the last test's."""
    tab.notebook(
        """const cells = panel.model.sharedModel;
        cells.deleteCellRange(1, cells.cells.length);
        cells.addCell({ cell_type: "code", source: given, metadata: { trusted: true } });""",
        source,
    )
    tab.run(1)
    return tab.panel(1, state)


def saved_with(tab, text):
    """The notebook's file, once its second cell's output is of a panel at rest, and has this in its summary."""
    stored = "jupyterapp.shell.currentWidget.model.cells.get(1).outputs.toJSON().at(-1).data"
    tab.until(f"text => {stored}['text/plain'].includes(text) && !{stored}['{MIME}'].status.activity", text)
    return tab.save()
