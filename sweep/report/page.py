"""A report as data, and its rendering to files: one HTML page, figures and CSV tables.

Every string here is plain text, which the template escapes.
"""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2
import pandas as pd

import sweep
from sweep.display import Table
from sweep.report.rendering import Picture
from sweep.spec import Analysis
from sweep.tables.cells import FORMULA

PAGE = "index.html"
_FORMULA = f"^(?={FORMULA})"


#: What a section is made of. An empty one is left out.
Block = str | Table | Picture


@dataclass(frozen=True)
class Report:
    """A whole report.

    Attributes
    ----------
    findings
        The paragraphs that open the page.
    cautions
        What bears on trusting them, boxed below.
    sections
        Each one's contents, by its title.
    tables
        Each is saved as NAME.csv.
    unfinished
        If the cube is, a sentence that says so. It stands above the findings.
    """

    title: str
    findings: Sequence[str]
    cautions: Sequence[str]
    sections: Mapping[str, Sequence[Block]]
    tables: Mapping[str, pd.DataFrame]
    unfinished: str = ""

    def files(self) -> dict[str, bytes]:
        """The contents of every file, by name, with the page last."""
        files = {f"{name}.csv": csv_bytes(table) for name, table in self.tables.items()}
        for blocks in self.sections.values():
            for block in blocks:
                if isinstance(block, Picture):
                    files |= {f"{block.name}.{kind}": content for kind, content in block.files().items()}
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("sweep.report", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
        page = environment.get_template("page.html").render(report=self, version=sweep.__version__)
        return files | {PAGE: page.encode()}


def analyses_table(analyses: Mapping[str, Analysis], *, only_changes: bool = False) -> Table:
    """The settings of each analysis: all of them, or those in which one departs from the paper's."""
    changed = {key for analysis in analyses.values() for key in analysis.changes("paper")}
    rows = [
        [key, *(str(getattr(analysis, key)).replace("None", "none") for analysis in analyses.values())]
        for key in Analysis.model_fields
        if key in changed or not only_changes
    ]
    caption = (
        "Where the analyses depart from the paper's" if only_changes else "Every setting of each analysis"
    )
    return Table(caption, ["setting", *analyses], rows, folded=not only_changes)


def csv_bytes(table: pd.DataFrame) -> bytes:
    """A table as CSV, in which a spreadsheet takes no text for a formula."""
    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].astype("string").str.replace(_FORMULA, "'", regex=True)
    table.columns = table.columns.astype(str).str.replace(_FORMULA, "'", regex=True)
    return table.to_csv(index=False, float_format="%.8g", lineterminator="\n").encode()
