"""The base class of the tools, whose HTML forms reach the kernel as one message.

ipywidgets holds back a widget's value while its previous one is unacknowledged, but sends a click
at once. On a slow connection a click therefore overtakes the value that it confirms. A form sends
its fields, its action and the screen's id together, and blocks input until the kernel replies.
"""

import base64
import io
import json
import os
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import ipywidgets as widgets
import numpy as np
from PIL import Image

from cvmlib.errors import InputError
from cvmlib.templating import render_macro

#: Renders a macro of parts.html, with its text escaped. A label widget would typeset `$...$`.
render_part = partial(render_macro, "explore/parts.html")
#: A submitted form's values, by field name.
type Fields = dict[str, str]


def encode_png(pixels: np.ndarray) -> bytes:
    """Encode a uint8 image, (rows, columns) or (rows, columns, 4), as PNG with no metadata."""
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG", compress_level=1)
    return stream.getvalue()


def encode_data_url(contents: bytes, media_type: str = "image/png") -> str:
    """Return a `data:` URL that holds `contents`."""
    return f"data:{media_type};base64,{base64.b64encode(contents).decode()}"


class Tool:
    """Widgets that display in a notebook, and leave no patient data in its file.

    Args:
        actions: The handler of each action that a macro of `templates/forms.html` can submit.

    Attributes:
        page_name: A notebook in `explore/pages`, for a tool that two browsers must not share.
            Voila gives each view a kernel. JupyterLab shares one, so there the tool is a link.
        screen_id: Incremented when the film changes. Earlier forms are then ignored.
        view: The root widget. Its children must include `notice` and `channel`.
        notice: The message line.
        channel: The hidden input that the browser writes a submission to.
    """

    page_name = ""

    def __init__(self, actions: dict[str, Callable[[Fields], object]]) -> None:
        self.actions, self.screen_id, self._render_ids = actions, 0, count()
        self.channel = widgets.Text(layout={"display": "none"}).add_class("cvm-channel")
        self.channel.observe(self._receive_submission, "value")
        self.notice, self.view = widgets.HTML(), widgets.VBox().add_class("cvm-tool")

    def render(self) -> None:
        """Redraw every form, which unblocks input. Subclasses implement it with `render_form`."""
        raise NotImplementedError

    def render_form(self, macro: str, *arguments: Any) -> str:
        """Return a form of the current screen, whose body is `macro` called with `arguments`."""
        form_arguments = self.screen_id, next(self._render_ids), macro, arguments
        return render_macro("explore/forms.html", "form", *form_arguments)

    def show_message(self, text: str = "", *, is_error: bool = False) -> None:
        """Replace the message with `text`; an empty one clears it."""
        self.notice.value = render_part("notice", text, is_error)

    def run_action(self, action: Callable[[], object]) -> None:
        """Call `action`, display any error, which Jupyter would only log, and redraw the forms."""
        self.show_message()
        try:
            action()
        except (InputError, OSError) as error:
            self.show_message(str(error), is_error=True)
        except Exception as error:
            self.show_message(f"Unexpected error: {error!r}", is_error=True)
            raise
        finally:
            self.render()

    def _receive_submission(self, change: Any) -> None:
        if not change.new:
            return
        fields, self.channel.value = json.loads(change.new), ""
        if fields["screen_id"] == str(self.screen_id):
            self.run_action(lambda: self.actions[fields["action"]](fields))
        else:
            self.render()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        # A widget's own text form lists its children, with file names, and git tracks notebooks.
        plain_text = {"text/plain": type(self).__name__}
        if self.page_name and "VOILA_REQUEST_URL" not in os.environ:
            return {"text/html": render_part("link", self.page_name)} | plain_text
        return self.view._repr_mimebundle_(**options) | plain_text
