import pytest

from stapes.core.formatting_options import Replacement
from stapes.core.keyterms import MAX_KEYTERMS, Keyterm
from stapes.errors import InvalidInputError
from stapes.language.term_files import read_keyterms, read_replacements
from stapes.runtime.text_files import MAX_MEGABYTES

PLAIN_KEYTERMS = (Keyterm("Sjögren"), Keyterm("diabetes, type 2"))
ANNOTATED_KEYTERMS = (Keyterm("GLP-1", ("g l p one", "glip one"), 1.5), Keyterm("Sjögren"))


@pytest.fixture
def write_file(tmp_path):
    def write_content(filename, content):
        path = tmp_path / filename
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.mark.parametrize(
    ("filename", "content"),
    [
        ("terms.txt", "Sjögren\ndiabetes, type 2"),
        ("terms", "\ufeffSjögren\r\n\r\n  diabetes,\u00a0 type 2 \t\r\nSjögren\r\n"),
        ("terms.txt", "Sjo\u0308gren\u200b\r\tdiabetes, type 2\r"),
        ("terms.txt", "# Clinic list\n- Sjögren,\n• diabetes, type 2\n"),
        ("terms.txt", 'Sjögren\r\n"diabetes, type 2"\r\n'.encode("utf-16")),
        ("terms.csv", 'Sjögren\n"diabetes, type 2"\n'),
        ("terms.CSV", "Key terms\nSjögren\ndiabetes, type 2\n"),
        ("terms.csv", "Sjögren;\ndiabetes, type 2;\n"),
        ("terms.csv", 'id,Drug,notes\n1,Sjögren,"two\nlines"\n2,"diabetes, type 2" ,\n'),
    ],
)
def test_keyterm_list_variants_parse_identically(write_file, filename, content):
    assert read_keyterms(write_file(filename, content)) == PLAIN_KEYTERMS


@pytest.mark.parametrize(
    ("filename", "content"),
    [
        ("t.csv", "term,spoken,boost\nGLP-1,g l p one|glip one,1.5\nSjögren\n"),
        ("t.csv", "GLP-1, g l p one | glip one |, 1.5\nSjögren,,\n"),
        ("t.csv", 'GLP-1,g l p one|glip one,"1,5"\nSjögren,,\n'),
        ("t.csv", "GLP-1;g l p one|glip one;1,5\nSjögren;;\n;;\n"),
        ("t.csv", "sep=;\nBoost;Spoken_Forms;Term\n1,5;g l p one|glip one;GLP-1\n;;Sjögren"),
        ("t.csv", "Ward 4, May\n\nterm;spoken;boost\nGLP-1;g l p one|glip one;1,5\nSjögren"),
        ("t.csv", "GLP-1,g l p one,\nSjögren,,\nGLP-1,glip one|g l p one,1.5\n"),
        ("t.tsv", "GLP-1\tg l p one|glip one\t1.5\nSjögren\n"),
        ("t.csv", "GLP-1,g l p one|glip one,1.50E+00\nSjögren,,1\n"),
        ("t.txt", "term\tspoken\tboost\nGLP-1\tg l p one|glip one\t1,5\nSjögren\t\t\n"),
    ],
)
def test_keyterm_table_variants_parse_identically(write_file, filename, content):
    assert read_keyterms(write_file(filename, content)) == ANNOTATED_KEYTERMS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("apixaban,2\n", (Keyterm("apixaban", (), 2.0),)),
        ("apixaban\nterm\n", (Keyterm("apixaban"), Keyterm("term"))),
        ("Mg\nmg\n", (Keyterm("Mg"), Keyterm("mg"))),
        ("\n", ()),
    ],
)
def test_keyterm_file_without_header_is_parsed(write_file, content, expected):
    assert read_keyterms(write_file("terms.csv", content)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("term,boost\n\nsecret,high\n", 'line 3: "boost" is not a number'),
        ("term,boost\nsecret,nan\n", 'line 2: "boost" is not a number'),
        ("term,boost\nsecret,9\n", "line 2: .* at most 3"),
        ("term,boost\nsecret,1,5\n", "line 2: too many cells"),
        ("secret,1,2\n", 'line 1: "spoken" is numeric'),
        ("term,spoken\n,secret\n", "line 2: .* no letter or digit"),
        ("term,drug\nsecret,secret\n", "line 1: multiple headings"),
        ("apixaban\nsecret, type 2\n", "line 2: the number of cells differs from line 1"),
        ('apixaban\n"secret\nwarfarin\n', "line 2: invalid quoting"),
        ('"secret\nwarfarin"\n', "line 1: a term spans multiple lines"),
        ("secret" * 20, "line 1: .* longer than 100"),
        ("apixaban\nsecret ö\n".encode("cp1252"), "line 2: not UTF-8"),
        ("secret".encode("utf-16-le"), "not UTF-8"),
        pytest.param(
            "\n".join(f"secret {n}" for n in range(MAX_KEYTERMS + 1)),
            "line 10001: the keyterm count exceeds 10,000",
            id="too many",
        ),
        pytest.param(
            b"s" * (MAX_MEGABYTES * 2**20 + 1), "exceeds the limit of 16 MB", id="too large"
        ),
    ],
)
def test_keyterm_error_has_line_and_cause_without_term(write_file, content, message):
    path = write_file("terms.csv", content)
    with pytest.raises(InvalidInputError, match=message) as error:
        read_keyterms(path)
    assert "secret" not in str(error.value).removeprefix(str(path))


def test_missing_file_error_has_path(tmp_path):
    with pytest.raises(InvalidInputError, match=r"absent\.txt: No such file"):
        read_keyterms(tmp_path / "absent.txt")


@pytest.mark.parametrize(
    ("filename", "content"),
    [
        ("r.csv", 'twice daily,BID\nnil,"none, so far"\n'),
        ("r.csv", "\ufeffFind;Replace with\r\ntwice daily;BID\r\nnil;none, so far\r\n"),
        ("r.csv", "to;from\nBID;twice daily\nnone, so far;nil\nBID;twice daily\n"),
        ("r.txt", "twice daily\tBID\n\nnil\tnone, so far\n"),
    ],
)
def test_replacement_table_variants_parse_identically(write_file, filename, content):
    assert read_replacements(write_file(filename, content)) == (
        Replacement("twice daily", "BID"),
        Replacement("nil", "none, so far"),
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("find,replace\nsecret,\n", "line 2: .* are both required"),
        ("secret\n", "line 1: .* are both required"),
        ("secret,a\nsecret,b\n", "line 2: duplicate"),
        ("secret,a,b\n", "line 1: too many cells"),
    ],
)
def test_invalid_replacement_is_rejected(write_file, content, message):
    path = write_file("r.csv", content)
    with pytest.raises(InvalidInputError, match=message) as error:
        read_replacements(path)
    assert "secret" not in str(error.value).removeprefix(str(path))
