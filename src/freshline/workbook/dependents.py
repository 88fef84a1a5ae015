"""What depends on a refilled table: names, charts, formats, pivots and the Power Pivot model."""

import re
from collections.abc import Mapping, Sequence

from freshline.reporting import Reporter
from freshline.wording import count
from freshline.workbook.book import Book, Sheet, area_of
from freshline.workbook.follow import Follower, Resize, Use
from freshline.workbook.model import connections, model_tables
from freshline.workbook.package import RELATIONSHIP_ID, Element, child, is_set, remove, tag
from freshline.workbook.references import Area
from freshline.workbook.staleness import Staleness
from freshline.workbook.survey import Survey, inputs_of

# The children of a workbook that must stand before its defined names.
BEFORE_NAMES = (
    *("fileVersion", "fileSharing", "workbookPr", "workbookProtection", "bookViews", "sheets"),
    *("functionGroups", "externalReferences"),
)
_CHART_CACHES = ("{*}numCache", "{*}strCache", "{*}multiLvlStrCache", "{*}lvl", "{*}dlblRangeCache")


class Dependents:
    def __init__(
        self,
        book: Book,
        resizes: Sequence[Resize],
        surveys: Mapping[Sheet, Survey],
        follower: Follower,
        reporter: Reporter,
    ) -> None:
        self._book = book
        self._resizes = resizes
        self._surveys = surveys
        self._follower = follower
        self._reporter = reporter
        self.staleness = Staleness(book, surveys.values(), [resize.table for resize in resizes])

    def update(self, with_model: bool) -> bool:
        """Edit them all. Returns whether the model will refresh when the workbook is opened."""
        book = self._book
        self._names()
        self._table_formulas()
        for sheet in book.sheets:
            for chart in book.charts(sheet):
                self._chart(chart, sheet)
        for survey in self._surveys.values():
            self._formats(survey)
        for resize in self._resizes:
            self._links(resize)
            self._query(resize)
        model_refreshes = with_model and self._model()
        self._pivots(model_refreshes)
        self._calculate_on_opening()
        return model_refreshes

    def _calculate_on_opening(self) -> None:
        book = self._book
        book.package.delete(book.part, "calcChain")
        calculation = child(book.root, "calcPr", (*BEFORE_NAMES, "definedNames"))
        calculation.set("fullCalcOnLoad", "1")
        # Excel ignores that in manual mode.
        if calculation.get("calcMode") == "manual":
            del calculation.attrib["calcMode"]
            self._reporter.warn(
                "The workbook now calculates automatically. With manual calculation, "
                "its formulas would not show the new rows."
            )

    def _follow(self, element: Element, sheet: str, owner: str, use: Use, row: int = 0) -> None:
        if element.text:
            element.text = self._follower.follow(element.text, sheet, owner, use, row)

    def _names(self) -> None:
        for element in self._book.names:
            name = element.get("name", "")
            self._follow(element, "", f"The name {name}", _use_of_name(name, element.text or ""))

    def _table_formulas(self) -> None:
        refilled = [resize.table for resize in self._resizes]
        for table in self._book.tables:
            owner, sheet = f"A formula of {table.name}", table.sheet.key
            for formula in table.root.iter(tag("totalsRowFormula")):
                self._follow(formula, sheet, owner, Use.FORMULA)
            if table not in refilled:
                for formula in table.root.iter(tag("calculatedColumnFormula")):
                    self._follow(formula, sheet, owner, Use.FILLED)

    def _chart(self, chart: Element, sheet: Sheet) -> None:
        for formula in list(chart.iter("{*}f")):
            if self.staleness.reaches(inputs_of(formula.text or "", "")):
                # Charts are drawn from the cells; this copy would only keep old rows in the file.
                for cache in list(formula.itersiblings(*_CHART_CACHES)):
                    remove(cache)
            is_label = next(formula.iterancestors("{*}tx"), None) is not None
            owner = f"A chart on '{sheet.name}'"
            self._follow(formula, "", owner, Use.FORMULA if is_label else Use.SERIES)

    def _formats(self, survey: Survey) -> None:
        """Conditional formats, validations and sparklines."""
        sheet = survey.sheet.key
        owner = f"A format or validation on '{survey.sheet.name}'"
        for element in survey.frame.iter("{*}f", "{*}formula", "{*}formula1", "{*}formula2"):
            # A rule is written as for the first cell that it applies to.
            cells = " ".join(
                element.xpath("ancestor::*/@sqref | ancestor::*/*[name()='xm:sqref']/text()")
            )
            first_row = re.search(r"\d+", cells)
            use = Use.FILLED if ":" in cells else Use.FORMULA
            self._follow(element, sheet, owner, use, int(first_row[0]) if first_row else 0)
        for element in survey.frame.iter("{*}sqref"):
            if not element.getparent().tag.endswith("}sparkline"):
                self._follow(element, sheet, owner, Use.FORMAT)
        ranged = ("conditionalFormatting", "dataValidation", "ignoredError", "protectedRange")
        for element in survey.frame.iter(*map(tag, ranged)):
            if cells := element.get("sqref"):
                element.set("sqref", self._follower.follow(cells, sheet, owner, Use.FORMAT))

    def _links(self, resize: Resize) -> None:
        """A hyperlink belongs to a cell, so it would lead from a new row to an old row's page."""
        table = resize.table
        links = self._surveys[table.sheet].frame.find(tag("hyperlinks"))
        if links is None:
            return
        old = [link for link in links if area_of(link).overlaps(table.body)]
        for link in old:
            remove(link)
        ids = {link.get(RELATIONSHIP_ID) for link in old}
        if ids := ids - {None, *(link.get(RELATIONSHIP_ID) for link in links)}:
            self._book.package.unrelate(table.sheet.part, ids)
        if not len(links):
            remove(links)
        if old:
            self._reporter.log(f"Removed {count(len(old), 'link')} with {table.name}'s old rows.")

    def _query(self, resize: Resize) -> None:
        package, table = self._book.package, resize.table
        if part := package.first_related(table.part, "queryTable"):
            query = package.xml(part)
            own = [c for c in connections(self._book) if c.get("id") == query.get("connectionId")]
            if any(is_set(element, "refreshOnLoad") for element in (query, *own)):
                self._reporter.warn(
                    f"{table.name} has a query of its own that runs when the workbook is opened, "
                    "and will replace these rows. Turn that off in the connection's properties."
                )

    def _model(self) -> bool:
        book, refreshes = self._book, False
        known = {table.name.lower() for table in book.tables}
        known |= {name.get("name", "").lower() for name in book.names}
        for table in model_tables(book):
            for source in table.sheet_sources:
                if source and source.lower() not in known:
                    self._reporter.warn(
                        f"The model's table {table.name} reads '{source}', which is not in the "
                        "workbook, so it cannot refresh. Correct its query in Excel."
                    )
                elif not source or self.staleness.reaches([source.lower()]):
                    table.connection.set("refreshOnLoad", "1")
                    refreshes = True
        return refreshes

    def _pivots(self, model_refreshes: bool) -> None:
        book, package = self._book, self._book.package
        models = {
            connection.get("id")
            for connection in connections(book)
            if any(is_set(inner, "model") for inner in connection.iter("{*}connection"))
        }
        flagged = set()
        for found in package.related(book.part, "pivotCacheDefinition"):
            cache = package.xml(found.part)
            on_model = any(s.get("connectionId") in models for s in cache.iter(tag("cacheSource")))
            sources = cache.iter(tag("worksheetSource"), tag("rangeSet"))
            stale = [source for source in sources if self._follow_source(source)]
            if stale or (on_model and model_refreshes):
                cache.set("refreshOnLoad", "1")
                flagged.add(found.part)
        for sheet, survey in self._surveys.items():
            for part, pivot in book.pivots(sheet):
                if package.first_related(part, "pivotCacheDefinition") not in flagged:
                    continue
                which = f"The pivot table {pivot.get('name')} on '{sheet.name}'"
                if is_set(survey.frame.find(tag("sheetProtection")), "sheet"):
                    self._reporter.warn(f"{which} cannot refresh while that sheet is protected.")
                else:
                    self._reporter.log(f"{which} refreshes when opened.")

    def _follow_source(self, source: Element) -> bool:
        """Follow a pivot's source, and say whether its rows may have changed."""
        if source.get(RELATIONSHIP_ID):
            return False  # It is in another file.
        if name := source.get("name"):
            return self.staleness.reaches([name.lower()])
        sheet, cells = source.get("sheet", "").lower(), source.get("ref", "")
        followed = self._follower.follow(cells, sheet, "A pivot table", Use.SERIES)
        source.set("ref", followed)
        return self.staleness.reaches(inputs_of(cells, sheet))


def _use_of_name(name: str, formula: str) -> Use:
    if name == "_xlnm.Print_Area":
        return Use.PAGE
    # Excel's hidden names for the ranges of newer charts, and of links to the model.
    if name.startswith(("_xlchart", "_xlcn")):
        return Use.SERIES
    is_plain_range = ":" in formula and "(" not in formula
    if not is_plain_range:
        return Use.FORMULA
    return Use.FORMAT if name == "_xlnm.Print_Titles" else Use.SERIES


def resize_table(resize: Resize, reporter: Reporter) -> None:
    """Bring the table's own part up to date."""
    table = resize.table
    table.root.set("ref", _both_corners(resize.area))
    if not resize.rows:
        table.root.set("insertRow", "1")
    else:
        table.root.attrib.pop("insertRow", None)
        table.root.attrib.pop("insertRowShift", None)
    for element in table.root.iter(tag("autoFilter"), tag("sortState"), "{*}sortCondition"):
        element.set("ref", _both_corners(area_of(element)._replace(bottom=resize.body.bottom)))
    filters = [column for column in table.root.iter(tag("filterColumn")) if len(column)]
    for column in filters:
        column[:] = []
        if list(column.attrib) == ["colId"]:
            remove(column)
    if filters:
        reporter.warn(f"The filter on {table.name} was cleared, as only Excel can apply it.")


def _both_corners(area: Area) -> str:
    return str(area) if ":" in str(area) else f"{area}:{area}"
