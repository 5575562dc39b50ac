"""The table that `Study.table` returns."""

import html
from dataclasses import replace
from os import PathLike

from mcengine.errors import Error
from mcengine.messages import with_home
from mcengine.reports.tables import formats, latex
from mcengine.reports.tables.sheet import Sheet


class Table:
    """Means with their standard errors, ready to paste. It prints, and shows in a notebook."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet

    def __repr__(self) -> str:
        return formats.to_text(self._sheet)

    def _repr_html_(self) -> str:
        # The classes keep a notebook from reading the text between two $ as a formula.
        content = f"{formats.to_html(self._sheet)}<p>{html.escape(self._sheet.caption)}</p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'

    def to_latex(
        self, path: str | PathLike[str] | None = None, *, caption: bool | str = True
    ) -> str:
        """The table for LaTeX's booktabs package. Its first line names the packages it needs.

        Parameters
        ----------
        path : a file to write it to as well.
        caption : plain text to open the caption with. False gives the bare `tabular`, with the
            caption as a comment.
        """
        sheet = self._sheet
        if isinstance(caption, str):
            sheet = replace(sheet, caption=f"{caption} {sheet.caption}")
        return _saved(latex.to_latex(sheet, floating=bool(caption)), path)

    def to_markdown(self, path: str | PathLike[str] | None = None) -> str:
        """The table in GitHub's Markdown, with its caption below.

        Parameters
        ----------
        path : a file to write it to as well.
        """
        return _saved(formats.to_markdown(self._sheet), path)


def _saved(text: str, path: str | PathLike[str] | None) -> str:
    if path is not None:
        try:
            with_home(path).write_text(text, encoding="utf-8")
        except OSError as error:
            raise Error(f"Cannot write to {path}: {error.strerror}.") from None
    return text
