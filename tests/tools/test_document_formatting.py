"""What a document says by its formatting or layout, and plain text would lose."""

import io
import zipfile

import pypdf
import pytest
from pypdf.annotations import FreeText
from pypdf.generic import DictionaryObject, NameObject, NullObject, NumberObject, TextStringObject

from patternry import ReAct
from patternry.testing import ScriptedModel, call
from patternry.tools import docs, files
from patternry.tools.documents import document_text
from tests.tools.helpers import pdf, told
from tests.tools.office import archive, docx, pptx, xlsx


def changed(data, old, new):
    with zipfile.ZipFile(io.BytesIO(data)) as file:
        return archive({name: file.read(name).decode().replace(old, new) for name in file.namelist()})


def word_run(style, text):
    return f"</w:t></w:r><w:r><w:rPr>{style}</w:rPr><w:t>{text}"


def table(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def changed_pdf(text, change):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf(text)))
    change(writer)
    writer.write(data := io.BytesIO())
    return data.getvalue()


def search(workspace, query):
    [found] = told([docs(embeddings="none", results=1)], call("search_docs", query=query), workspace=workspace)
    return found.text


@pytest.mark.parametrize(
    ("form", "shown"),
    [
        ("0.00;[Red]0.00", "-5.00"),
        ('"$"#,##0.00_);[Red]"$"#,##0.00', "-$5.00"),
        ("0.00;[Color10]0.00;0", "-5.00"),
        ("0.00;[Red]-0.00", "-5.00"),
        ("0.00_);[Red](0.00)", "(5.00)"),
        ('0" Dr";0" Cr"', "5 Cr"),
    ],
)
def test_a_negative_number_that_is_only_red_has_its_sign(form, shown):
    def colour(book):
        book.active["B2"].number_format = form

    assert f"| Ann | {shown} |" in document_text("a.xlsx", xlsx(["who", "balance"], ["Ann", -5], change=colour))


RAISED = {
    "a.docx": docx("10" + word_run('<w:vertAlign w:val="superscript"/>', "3")),
    "a.pptx": pptx('10</a:t></a:r><a:r><a:rPr baseline="30000"/><a:t>3'),
    "a.xlsx": changed(
        xlsx(["ten"]), "<t>ten</t>", '<r><t>10</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>3</t></r>'
    ),
    "a.html": b"<p>10<sup><b>3</b></sup></p>",
}


@pytest.mark.parametrize("name", RAISED)
def test_raised_digits_do_not_join_the_number_before_them(name):
    assert "10³" in document_text(name, RAISED[name])


def test_a_struck_price_does_not_join_the_new_one():
    assert document_text("a.html", b"<p><del>20</del>15, <s>30</s> 25") == "~~20~~15, ~~30~~ 25"


def test_what_the_author_hid_is_marked():
    text = docx("Pay" + word_run("<w:vanish/>", "never") + word_run('<w:vanish w:val="0"/>', "now"))
    assert document_text("a.docx", text).strip() == "Pay(hidden text: never)now"
    assert "(hidden slide) Half price" in document_text(
        "a.pptx", changed(pptx("Half price"), "<p:sld ", '<p:sld show="0" ')
    )


def test_a_text_box_on_a_sheet_is_named():
    with zipfile.ZipFile(data := io.BytesIO(xlsx(["price"])), "a") as file:
        file.writestr("xl/drawings/drawing1.xml", "<a:t>Without VAT</a:t>")
    assert document_text("a.xlsx", data.getvalue()).endswith("[Not read: text boxes.]")


def test_what_was_filled_into_a_pdf_is_read():
    def fill(writer):
        widget, text = NameObject("/Widget"), TextStringObject
        size = table(T=text("size"), V=NameObject("/Large"))
        for note in (
            table(Subtype=widget, T=text("amount"), V=text("873.20")),
            table(Subtype=widget, T=text("empty")),
            table(Subtype=widget, Parent=size, AS=NameObject("/Off")),
            table(Subtype=widget, Parent=size, AS=NameObject("/Large")),
            FreeText(text="Paid", rect=(0, 0, 9, 9)),
        ):
            writer.add_annotation(0, note)
        writer.pages[0]["/Annots"].append(NullObject())

    assert document_text("a.pdf", changed_pdf("Claim", fill)) == (
        "Claim\n[Form field amount: 873.20]\n[Form field size: Large]\n[Typed on the page: Paid]"
    )


@pytest.mark.parametrize(("side", "is_scan"), [(1000, True), (100, False)])
def test_a_scan_with_a_stamp_is_named(workspace, side, is_scan):
    def add_picture(writer):
        picture = table(Subtype=NameObject("/Image"), Width=NumberObject(side), Height=NumberObject(side))
        writer.pages[0]["/Resources"][NameObject("/XObject")] = table(Im0=picture)

    (workspace / "a.pdf").write_bytes(data := changed_pdf("Scanned with a phone", add_picture))
    assert ("may be a scan" in document_text("a.pdf", data)) == is_scan
    assert ("Not searched: a.pdf" in search(workspace, "invoice")) == is_scan


ROWS = [[f"Part {number}", str(number)] for number in range(200)] + [["Bell", "7"]]
CSV = "".join(f"{part};{price}\r\n" for part, price in ROWS)
TABLES = {
    "title.xlsx": xlsx(["Price list"], [], ["Item", "Euros"], *ROWS),
    "gap.xlsx": xlsx(["Item", "Euros"], ["Hub", "9"], [], *ROWS),
    "dashes.xlsx": xlsx(["Item", "Euros"], ["Hub", "9"], ["-", "-"], *ROWS),
    "groups.xlsx": xlsx(["Details", None, "Values"], ["Item", "Euros", "Tax"], *ROWS),
    "excel.csv": f"sep=;\r\nItem;Euros\r\n{CSV}".encode(),
    "title.csv": f'"Prices, 2026";\r\n;\r\nItem;Euros\r\n{CSV}'.encode(),
}


@pytest.mark.parametrize("name", TABLES)
def test_rows_come_with_the_names_of_their_columns(workspace, name):
    (workspace / name).write_bytes(TABLES[name])
    found = search(workspace, "bell")
    assert "Bell" in found and "Euros" in found and "Hub" not in found


def test_the_lock_of_an_open_document_is_passed_over(workspace):
    (workspace / "terms.docx").write_bytes(docx("Thirty days"))
    (workspace / "~$terms.docx").write_bytes(b"\x05admin" + bytes(150))
    assert "~$" not in search(workspace, "admin")


@pytest.mark.parametrize("approval", [False, True])
def test_text_is_not_written_over_a_document(workspace, approval):
    kept = {"a.xlsx": xlsx(["price"]), "b.PDF": pdf("Lease"), "c.xls": b"\xd0\xcf\x11\xe0"}
    for name, data in kept.items():
        (workspace / name).write_bytes(data)
    model = ScriptedModel([[call("write_file", path=name, content="| price |") for name in (*kept, "new.docx")], "No."])
    assert ReAct([files(approval=approval)], model=model).run("Go", workspace=workspace).status == "done"
    assert model.prompts[1].count("it is not a text file") == 4
    assert {path.name: path.read_bytes() for path in workspace.iterdir()} == kept


def test_a_document_that_is_text_can_be_written(workspace):
    written = {"a.xls": "<html><td>1", "b.rtf": r"{\rtf1 Hi}"}
    calls = [call("write_file", path=name, content=content) for name, content in written.items()]
    assert not any(result.is_error for result in told([files], *calls, *calls, workspace=workspace))
