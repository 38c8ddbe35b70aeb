"""JupyterLab and Voila, set so that neither they nor their pages contact another host."""

import os
import sys

from cvmlib.study import paths

#: An uploaded film travels in one message, and Tornado's own limit is 10 MB.
LAB_TORNADO_SETTINGS = {"websocket_max_message_size": 2**28}
#: Voila's template would load style sheets from a CDN in each reader's browser.
CONTENT_POLICY = (
    "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'self'"
)


def _exec_module(module: str, arguments: list[str]) -> None:
    os.environ.setdefault("JUPYTER_PREFER_ENV_PATH", "1")  # our kernel, not the user's own
    os.execv(sys.executable, [sys.executable, "-m", module, *arguments])


def open_lab(options: list[str]) -> None:
    """Replace this process with JupyterLab, which gets the user's `options` after ours."""
    os.chdir(paths.ROOT)  # so that a notebook's link to its published copy opens
    defaults = [
        "--allow-root",  # as a container's user often is
        f"--ServerApp.tornado_settings={LAB_TORNADO_SETTINGS}",
        f"--FileContentsManager.preferred_dir={paths.ROOT / 'notebooks'}",
        "--ContentsManager.pre_save_hook=cvmlib.pipeline.notebooks.reset_metadata_on_save",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--LanguageServerManager.autodetect=False",  # it runs npm, which writes to $HOME
    ]
    _exec_module("jupyterlab", [*defaults, *options])


def open_reading_page(options: list[str]) -> None:
    """Replace this process with Voila, which gives each reader a kernel and runs no other code."""
    tornado_settings = {"headers": {"Content-Security-Policy": CONTENT_POLICY}}
    defaults = [
        str(paths.ROOT / "notebooks/explore/pages/reading.ipynb"),
        "--Voila.auto_token=True",
        f"--Voila.tornado_settings={tornado_settings}",
        "--MappingKernelManager.cull_idle_timeout=3600",  # ends the kernel of a vanished page
    ]
    _exec_module("voila", [*defaults, *options])
