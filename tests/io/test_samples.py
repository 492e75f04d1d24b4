import openpyxl
import pytest

from cellweave import InputError
from cellweave.io.samples.listing import find_samples
from cellweave.io.samples.sample import Names, file_name

CLEAN = "file,group,voxel_z,voxel_xy,nucleus\nSC/a.tif,Gél,0.71,0.24,1\nNF/a.ome.tif,NF+OS,2,0.5,DAPI\n"
GERMAN = CLEAN.replace(",", ";").replace("0.", "0,")
SHEETS = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "semicolons": GERMAN.encode(),
    "windows": GERMAN.replace("\n", "\r\n").replace("/", "\\").encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "title and blanks": ("Cells, by group\n\n" + CLEAN.replace("\n", "\n,,,,\n\n")).encode(),
    "padding": CLEAN.replace(",", " , ").replace("\n", ",,\n").encode(),
    "other headers": (
        'File Name,CONDITION,Voxel size (µm),Nucleus channel,Comment\nSC/a.tif,Gél,"0.71,0.24,0.24",1,x\n'
        'NF/a.ome.tif,NF+OS,"2 x 0,5 x 0,5",DAPI,\n'
    ).encode(),
}


def read_samples(source, stains=()):
    return find_samples([source], stains).samples


def read(folder, content):
    (folder / "sheet.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_samples(folder / "sheet.csv", ["nucleus"])


def test_a_clean_sheet(tmp_path):
    first, second = read(tmp_path, CLEAN)
    assert (first.name, first.path, first.group) == ("SC/a", tmp_path / "SC" / "a.tif", "Gél")
    assert (second.name, second.options) == ("NF/a", {"nucleus": "DAPI", "voxel_size": (2, 0.5, 0.5)})


@pytest.mark.parametrize("kind", SHEETS)
def test_sheets_as_people_save_them(tmp_path, kind):
    assert read(tmp_path, SHEETS[kind]) == read(tmp_path, CLEAN)


def test_accents_find_a_file_in_either_form(tmp_path):
    (tmp_path / "Ge\u0301l.tif").touch()
    assert read(tmp_path, "file\nG\u00e9l.tif\n")[0].path.is_file()


def test_file_names_suit_windows():
    names = ["con", "AUX.1", "control", "a/b:c", "day 1."]
    assert list(map(file_name, names)) == ["con_", "AUX_.1", "control", "a__b_c", "day 1_"]


def test_a_workbook_with_a_cover_page(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Scaffold study"])
    sheet = book.create_sheet()
    sheet.append(["March"])
    sheet.append([None, "File", "Group", "Voxel Z", "Voxel XY", "Nucleus"])
    sheet.append([None, "SC/a.tif", "Gél", 0.71, 0.24, 1])
    sheet.append([None, "NF/a.ome.tif", "NF+OS", 2, 0.5, "DAPI"])
    book.save(tmp_path / "sheet.xlsx")
    assert read_samples(tmp_path / "sheet.xlsx", ["nucleus"]) == read(tmp_path, CLEAN)
    book.copy_worksheet(sheet)
    book.save(tmp_path / "sheet.xlsx")
    with pytest.raises(InputError, match="several worksheets"):
        read_samples(tmp_path / "sheet.xlsx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.tif,SC\n", "no column named file"),
        ("file,group\n", "lists no images"),
        ("file,group\na.tif,SC\nb.tif,\n", "line 3, has no group"),
        ("file,group\na.tif,SC\nA.TIF,NF\n", "Two images are called"),
        ('file,note\na.tif,"faint\nb.tif,\n', "line 2, opens a quote"),
        ("file,path\na.tif,b.tif\n", "both mean file"),
        ("file,voxel_size\na.tif,1,0.5,0.5\n", "line 2, has more cells"),
        ("file,voxel_size\na.tif,0.5\n", "line 2: '0.5' is not a voxel size"),
        ("file,voxel_z\na.tif,-1\n", "not a voxel size"),
        ("file,voxel_z (nm)\na.tif,710\n", "Give sizes in µm"),
        (b"\xd0\xcf\x11\xe0\0\0\0\x81\x8d", "Save it as CSV"),
    ],
)
def test_unclear_sheets_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_folder_and_what_its_images_are_called(tmp_path):
    for name in ["SC/c10.tif", "SC/c2.ome.tif", "SC/._c2.tif", "SC/notes.txt", "NF/c2.TIF", "NF/c3/z0.tif"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    samples = read_samples(tmp_path)
    assert [sample.name for sample in samples] == ["NF/c2", "NF/c3", "SC/c2", "SC/c10"]
    names = Names(samples)
    assert {names.find(text, "sc", "here") for text in ("sc__C2", "SC\\c2.ome.tif", "SC_c2", "c2")} == {
        "SC/c2"
    }
    with pytest.raises(InputError, match="fits several"):
        names.find("c2", None, "here")
