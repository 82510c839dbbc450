"""Which cell a workbook's picture belongs to."""

import io

import openpyxl
import PIL.Image
import pytest
from openpyxl.drawing.image import Image

from leasewright.errors import InvalidInput
from leasewright.sheets.tables import former_text, read_table
from tests.support.workbooks import as_strict, inside, over, png, rewrite, shown, written

pytestmark = pytest.mark.quick

ROWS = [["prompt", "photo"], ["a fox"], ["an owl"], ["a bee"]]
FOX, OWL = png(1), png(2)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "orders.xlsx"


def photos(path, **options):
    """By prompt, the name and bytes of each picture."""
    table, found = read_table(path, known=ROWS[0], **options), {}
    table.take_pictures(["photo"])
    for row in table:
        if cell := row.cells["photo"]:
            saved = [each.save(path.parent) for each in cell.pictures]
            assert cell.splitlines() == [each.name for each in saved]
            found[row.cells["prompt"]] = {each.name: each.read_bytes() for each in saved}
    return found


def contents(path, **options):
    return {prompt: [*each.values()] for prompt, each in photos(path, **options).items()}


@pytest.mark.parametrize("place", [over, inside])
def test_a_picture_is_its_rows_file_by_a_name_that_sorting_keeps(path, place):
    with written(path, ROWS) as sheet:
        place(sheet, "B2", FOX)
        place(sheet, "B3", OWL)
    assert contents(path) == {"a fox": [FOX], "an owl": [OWL]}
    before = photos(path)
    with written(path, [ROWS[0], *ROWS[:0:-1]]) as sheet:
        over(sheet, "B3", OWL)
        over(sheet, "B4", FOX)
    assert photos(path) == photos(as_strict(path)) == before


def test_other_programs_keep_each_pictures_name(path, libreoffice):
    PIL.Image.new("RGB", (16, 16), "red").save(jpeg := io.BytesIO(), "JPEG")
    with written(path, ROWS) as sheet:
        over(sheet, "B4", jpeg.getvalue())
        over(sheet, "B2", FOX, x_offset=30)
        over(sheet, "B2", OWL)
    before = photos(path)
    assert contents(path) == {"a fox": [OWL, FOX], "a bee": [jpeg.getvalue()]}
    (saved,) = libreoffice.convert(path)
    assert photos(saved) == before
    assert contents(saved) == contents(path)
    openpyxl.load_workbook(saved).save(path)
    assert photos(path) == before


def test_a_large_picture_at_a_cells_corner_is_that_cells(path):
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    book.active.add_image(Image(io.BytesIO(large := png(1, 300, 200))), "B2")
    book.save(path)
    assert contents(path) == {"a fox": [large]}


@pytest.mark.parametrize(
    ("cell", "right", "down", "prompt"),
    [("B2", 5, 10, "a fox"), ("B2", 5, 30, "a fox"), ("A2", 60, 72, "an owl"), ("B2", 5, 50, None)],
)
def test_a_picture_placed_by_hand_is_where_most_of_it_is(path, cell, right, down, prompt):
    with written(path, ROWS) as sheet:
        for row in range(1, 4):
            sheet.set_row_pixels(row, 80)
        over(sheet, cell, data := png(1, 50, 60), x_offset=right, y_offset=down)
    if prompt:
        assert contents(path) == {prompt: [data]}
    else:
        with pytest.raises(InvalidInput, match=r"row 2, .*lies across this cell and the next"):
            photos(path)


def test_a_picture_in_a_merged_cell_is_each_of_its_rows(path):
    with written(path, ROWS) as sheet:
        sheet.merge_range("B2:B3", "")
        over(sheet, "B2", FOX, y_offset=12)
    assert contents(path) == {"a fox": [FOX], "an owl": [FOX]}


def test_a_picture_alone_is_a_row_only_in_a_file_column(path):
    with written(path, ROWS) as sheet:
        for logo in ("B1", "A8", "E3"):
            over(sheet, logo, OWL)
        over(sheet, "B6", FOX)
    assert [*shown(path)] == [2, 3, 4]
    assert contents(path) == {"": [FOX]}


@pytest.mark.parametrize(("place", "former"), [(over, ""), (inside, "#VALUE!")])
def test_a_row_never_runs_without_the_picture_that_it_shows(path, place, former):
    with written(path, ROWS) as sheet:
        place(sheet, "B2", FOX)
    with pytest.raises(InvalidInput, match=r"row 2, .*holds a picture.*--file-column.*--keep"):
        shown(path)
    table = read_table(path, unread=lambda *_: [1])
    assert former_text(next(iter(table)).whole[1]) == former


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"<a:stretch>", b'<a:srcRect l="25000"/><a:stretch>', "is cropped"),
        (b"r:embed", b"r:link", "only a link"),
        (b"<xdr:pic>.*</xdr:pic>", rb"<xdr:grpSp>\g<0></xdr:grpSp>", "part of a group"),
    ],
)
def test_a_picture_whose_file_is_not_what_shows_is_refused(path, old, new, cause):
    with written(path, ROWS) as sheet:
        over(sheet, "B2", FOX)
    with pytest.raises(InvalidInput, match=rf"row 2, .*{cause}"):
        photos(rewrite(path, {old: new}))


def test_the_picture_of_a_hidden_row_never_goes_to_the_next(path):
    with written(path, ROWS) as sheet:
        sheet.set_row(1, options={"hidden": True})
        over(sheet, "B3", FOX)
    rewrite(path, {b"<xdr:rowOff>152400": b"<xdr:rowOff>0"})
    assert photos(path, hidden_rows="skip") == {}
    with pytest.raises(InvalidInput, match=r"row 2, .*folded away"):
        photos(path, hidden_rows="send")


def test_a_picture_that_libreoffice_moved_out_of_a_hidden_row_is_refused(path, libreoffice):
    with written(path, ROWS) as sheet:
        sheet.set_row(1, options={"hidden": True})
        over(sheet, "B2", FOX, object_position=4)
    assert photos(path, hidden_rows="skip") == {}
    with pytest.raises(InvalidInput, match=r"row 3, .*may be that of the hidden row"):
        photos(*libreoffice.convert(path), hidden_rows="skip")


def test_the_pictures_of_wps(path):
    with written(path, ROWS) as sheet:
        sheet.write_formula("B3", '=_xlfn.DISPIMG("ID_7",1)', None, '=DISPIMG("ID_7",1)')
    link = '<Relationship Id="{}" Type="http://www.wps.cn/officeDocument/2020/{}" Target="{}"/>'
    parts = {
        "xl/media/image9.png": OWL,
        "xl/cellimages.xml": '<etc:cellImages xmlns:etc="e" xmlns:xdr="x" xmlns:a="a" xmlns:r="r">'
        '<etc:cellImage><xdr:pic><xdr:nvPicPr><xdr:cNvPr id="2" name="ID_7"/></xdr:nvPicPr>'
        '<xdr:blipFill><a:blip r:embed="rId1"/></xdr:blipFill></xdr:pic></etc:cellImage>'
        "</etc:cellImages>",
        "xl/_rels/cellimages.xml.rels": "<Relationships>"
        + link.format("rId1", "image", "media/image9.png")
        + "</Relationships>",
    }
    listed = link.format("rId9", "cellImage", "cellimages.xml").encode()
    rewrite(path, {b'Target="styles.xml"/>': rb"\g<0>" + listed}, parts)
    assert contents(path) == {"an owl": [OWL]}


def test_an_empty_cell_under_a_check_box_is_refused(path):
    with written(path, [["prompt", "rush"], ["a fox", True], ["an owl"]]):
        pass
    corner = "<{0}><col>1</col><colOff>0</colOff><row>{1}</row><rowOff>{2}</rowOff></{0}>"
    boxes = "".join(
        f"<control><controlPr><anchor>{corner.format('from', row, 0)}"
        f"{corner.format('to', row, 90_000)}</anchor></controlPr></control>"
        for row in (1, 2)
    )
    rewrite(path, {b"</worksheet>": f"<controls>{boxes}</controls></worksheet>".encode()})
    with pytest.raises(InvalidInput, match=r"row 3, .*a check box"):
        shown(path)
