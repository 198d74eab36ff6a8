import pytest

from stapes.errors import InvalidInputError
from stapes.training.ngram.corpus import MAX_MEGABYTES, read_notes

TABLE = 'id,text\n1,"Café, then\nrest."\n2,Well.\n'


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode(),
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.encode("utf-16"),
        ("Clinic notes\n\n" + TABLE + "\n").encode(),
        'ID;Note Text\n1;"Café, then\nrest."\n2;Well.\n'.encode(),
        'note_id\tnote\n1\t"Café, then\nrest."\n2\tWell.\n'.encode(),
        'text\n"Café, then\nrest."\nWell.\n'.encode(),
    ],
)
def test_table_yields_text_column(tmp_path, content):
    (tmp_path / "notes.CSV").write_bytes(content)
    assert list(read_notes([tmp_path / "notes.CSV"])) == ["Café, then\nrest.", "Well."]


def test_column_is_selected_by_name(tmp_path):
    (tmp_path / "a.csv").write_text("text,Final Impression\nx,y\n")
    assert list(read_notes([tmp_path], "final impression")) == ["y"]


def test_directory_yields_each_visible_text_file_once(tmp_path):
    (tmp_path / "old").mkdir()
    for name in ("a.txt", "old/b.md", "._a.txt", "scan.png"):
        (tmp_path / name).write_text(name)
    assert list(read_notes([tmp_path / "a.txt", tmp_path])) == ["a.txt", "old/b.md"]


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("a.csv", b"id,name\n1,x\n", "no column is named"),
        ("a.csv", b"note,report\nx,y\n", "multiple notes columns"),
        ("a.csv", b'id,text\n1,"open\n2,x\n', "line 2: a quotation mark"),
        ("a.csv", b"id,text\n1,cough, fever\n", "line 2: a quotation mark"),
        ("a.txt", "Café".encode("cp1252"), "not UTF-8"),
        ("a.pdf", b"%PDF-1.4\n", "not plain text"),
    ],
)
def test_invalid_file_is_rejected_with_cause(tmp_path, filename, content, message):
    (tmp_path / filename).write_bytes(content)
    with pytest.raises(InvalidInputError, match=message):
        list(read_notes([tmp_path / filename]))


def test_oversized_corpus_is_rejected_before_reading(tmp_path):
    for name in ("a.txt", "b.txt"):
        with (tmp_path / name).open("wb") as file:
            file.truncate(MAX_MEGABYTES * 2**19 + 1)
    with pytest.raises(InvalidInputError, match="MB in total"):
        next(read_notes([tmp_path]))
