"""Submitting a tool's forms as a browser does, without a browser."""

import json

import ipywidgets as widgets
from bs4 import BeautifulSoup


def parse_page(widget):
    """Return the HTML of a widget and its descendants."""

    def collect_html(widget):
        html = widget.value if isinstance(widget, widgets.HTML) else ""
        return html + "".join(map(collect_html, getattr(widget, "children", ())))

    return BeautifulSoup(collect_html(widget), "html.parser")


def list_options(tool, name):
    """Return the labels of a menu."""
    return [option.text for option in parse_page(tool.view).select(f"[name={name}] option")]


def get_selected_label(tool, name):
    return parse_page(tool.view).select_one(f"[name={name}] [selected]").text


def prepare_submission(tool, action, **values):
    """Return the message for the control named `action`, with `values` typed into its form."""
    selector = (
        f"form [name={action}]" if action == "confirm" else f"form [name={action}]:not([disabled])"
    )
    control = parse_page(tool.view).select_one(selector)
    form, fields = control.find_parent("form"), {}
    for field in form.select("input:not([type=radio], [type=checkbox]), input[checked]"):
        fields[field["name"]] = field.get("value", "")
    for menu in form.select("select:has(option)"):
        fields[menu["name"]] = (menu.select_one("[selected]") or menu.option)["value"]
    return json.dumps(
        fields | {key: str(value) for key, value in values.items()} | {"action": action}
    )


def submit(tool, action, **values):
    tool.channel.value = prepare_submission(tool, action, **values)
