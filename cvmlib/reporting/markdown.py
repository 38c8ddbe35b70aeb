"""A notebook's Markdown as HTML, with its equations as MathML, which needs no script or network."""

from latex2mathml.converter import convert
from markupsafe import Markup
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath


class _MathMLRenderer(IPythonRenderer):
    def block_math(self, body: str) -> str:
        return f'<span class="equation">{convert(body, display="block")}</span>'

    def inline_math(self, body: str) -> str:
        return convert(body)


def render_markdown(source: str) -> Markup:
    """Render a notebook author's Markdown. `$...$` and `$$...$$` are LaTeX, as in JupyterLab."""
    return Markup(MarkdownWithMath(renderer=_MathMLRenderer(escape=False)).render(source))
