import jinja2
import pytest

from cvmlib import templating


@pytest.mark.parametrize(("name", "expected"), [("a.html", "&lt;b&gt;"), ("a.txt", "<b>")])
def test_values_are_escaped_except_in_text_templates(name, expected, tmp_path, monkeypatch):
    (tmp_path / "demo/templates").mkdir(parents=True)
    source = "{% macro echo(text) %}{{ text }}{% endmacro %}{{ value | default('') }}"
    (tmp_path / "demo/templates" / name).write_text(source)
    monkeypatch.setattr(templating, "_PACKAGE_DIRECTORY", tmp_path)
    assert templating.render_template(f"demo/{name}", value="<b>") == expected
    assert templating.render_macro(f"demo/{name}", "echo", "<b>") == expected


def test_an_undefined_value_is_an_error():
    with pytest.raises(jinja2.UndefinedError):
        templating.render_template("staging/sheet.html")
