import subprocess
import sys

IN_A_BARE_NOTEBOOK = """
import sys, types
shell = types.SimpleNamespace(get_ipython=lambda: None)
sys.modules.update({"ipykernel": shell, "ipykernel.zmqshell": shell, "IPython": shell})
sys.modules["ipywidgets"] = None
from graphrec_jax.progress import progress_bar
with progress_bar() as show:
    show(3, 7)
"""


def test_a_notebook_without_widgets_gets_a_text_bar_and_no_warning():
    result = subprocess.run([sys.executable, "-c", IN_A_BARE_NOTEBOOK], capture_output=True)
    assert b"3/7" in result.stderr
    assert b"Warning" not in result.stderr
