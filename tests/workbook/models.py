"""The XML with which Excel ties a Power Pivot model to its sources."""

import base64
import io
import zipfile

from tests.workbook.books import MAIN, add_part, edit

MODEL = "xl/model/item.data"
FROM_SALES = 'Excel.CurrentWorkbook(){[Name="Sales"]}[Content]'
_BOOK = "xl/workbook.xml"
_X15 = 'xmlns:x15="http://schemas.microsoft.com/office/spreadsheetml/2010/11/main"'


def add_model(path, link=None, queries=None):
    """A model table fed by a worksheet link, by the query Facts, or else by a database."""
    name, kind = "Query - Facts" if queries else "Feed", 102 if link else 100
    source = "" if queries else '<x15:oledbPr connection="Provider=SQLOLEDB;Data Source=dw"/>'
    if link:
        source = '<x15:rangePr sourceName="_xlcn.Feed"/>'
        names = f'<definedNames><definedName name="_xlcn.Feed">{link}</definedName></definedNames>'
        edit(path, _BOOK, "</sheets>", f"</sheets>{names}")
    connections = f"""<connections {MAIN} {_X15}>
        <connection id="1" name="{name}" type="{kind}">
          <extLst><ext><x15:connection id="Facts">{source}</x15:connection></ext></extLst>
        </connection>
        <connection id="2" name="ThisWorkbookDataModel" type="5">
          <extLst><ext><x15:connection id="" model="1"/></ext></extLst>
        </connection></connections>"""
    add_part(path, _BOOK, "connections", "xl/connections.xml", connections)
    add_part(path, _BOOK, "powerPivotData", MODEL, bytes(range(256)) * 9)
    table = f'<x15:modelTables><x15:modelTable name="Facts" connection="{name}"/></x15:modelTables>'
    model = f"<extLst><ext {_X15}><x15:dataModel>{table}</x15:dataModel></ext></extLst>"
    edit(path, _BOOK, "</workbook>", f"{model}</workbook>")
    if queries:
        add_part(path, _BOOK, "customXml", "customXml/item1.xml", _mashup(queries))


def _mashup(queries):
    section = "".join(f"\r\nshared {name} = {code}\r\n;" for name, code in queries.items())
    with zipfile.ZipFile(content := io.BytesIO(), "w") as inner:
        inner.writestr("Formulas/Section1.m", f"section Section1;{section}")
    packed = bytes(4) + len(content.getvalue()).to_bytes(4, "little") + content.getvalue()
    element = f"<DataMashup>{base64.b64encode(packed).decode()}</DataMashup>"
    return f'<?xml version="1.0" encoding="utf-16"?>{element}'.encode("utf-16")
