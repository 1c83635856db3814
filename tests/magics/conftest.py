import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


@pytest.fixture
def shell():
    """An IPython shell in this process, with the magics loaded."""
    made = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    made.run_line_magic("load_ext", "workbench")
    yield made
    made.restore_sys_module_state()
    InteractiveShell.clear_instance()
