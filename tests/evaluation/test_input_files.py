"""Tests parsing of manifests, hypothesis files and ratings in their spreadsheet variants."""

from pathlib import Path

import pytest

from stapes.errors import InvalidInputError
from stapes.evaluation import Clip, read_manifest
from stapes.evaluation.hypotheses import read_hypotheses
from stapes.evaluation.ratings import Ratings, read_ratings

CLIPS = [Clip(Path("/set", name), "") for name in ("a/one.wav", "b/one.wav", "two.mp3")]


@pytest.fixture
def write_file(tmp_path):
    def write_content(filename, content, encoding="utf-8"):
        (tmp_path / filename).write_bytes(content.encode(encoding))
        return tmp_path / filename

    return write_content


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content",
    [
        'audio,text,language,formatted\nx/a.wav,"2,5 mg täglich;\n3 Tage",de,"2,5 mg|3"\nb.wav,,\n',
        "Meine Diktate;;;;\r\n;;;;\r\nLanguage;Audio File;Nr;Reference;Formatted\r\n"
        'DE;x\\a.wav;1;"2,5 mg täglich;\r\n3 Tage";"2,5 mg; 3"\r\n;b.wav;2;;\r\n;;;;\r\n',
        'sep=;\naudio;text;language;formatted\nx/a.wav;"2,5 mg täglich;\n3 Tage";de;'
        '"[""2,5 mg"", ""3""]"\nb.wav;\n',
    ],
)
def test_manifest_table_variants_parse_identically(write_file, tmp_path, content, encoding):
    assert read_manifest(write_file("clips.CSV", content, encoding)) == [
        Clip(tmp_path / "x/a.wav", "2,5 mg täglich;\n3 Tage", "de", formatted=("2,5 mg", "3")),
        Clip(tmp_path / "b.wav", ""),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("audio,text\na.wav,No, none\n", "line 2: too many cells"),
        ("audio,words\na.wav,No\n", 'line 2: "text" is missing'),
        ("audio,text\n,No\n", 'line 2: "audio" is missing'),
    ],
)
def test_ambiguous_manifest_is_rejected(write_file, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read_manifest(write_file("clips.csv", content))


@pytest.mark.parametrize(
    ("filename", "content"),
    [
        (
            "out.csv",
            "File;Hypothesis\ntwo;\nC:\\runs\\b\\one.wav;2,5\na/one.flac;No\nother.wav;x\n",
        ),
        ("out.txt", "No\r\n2,5\r\n\r\n"),
        ("out.jsonl", '{"text": "No", "segments": []}\n{"text": "2,5"}\n{"text": ""}\n'),
        (
            "out.json",
            '{"transcripts": [{"audio": "set/b/one.wav", "text": "2,5"}, '
            '{"audio": "/set/a/one.wav", "text": "No"}, {"audio": "two.mp3", "text": ""}]}',
        ),
    ],
)
def test_hypotheses_are_matched_to_clips(write_file, filename, content):
    assert read_hypotheses(write_file(filename, content), CLIPS) == ["No", "2,5", ""]


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("out.csv", "audio,text\ntwo.mp3,No\n", "no row for 2 of the clips"),
        ("out.csv", "audio,text\none.wav,No\n", "line 2: .* matches multiple clips"),
        ("out.csv", "audio,text\ntwo.mp3,No\ntwo,Yes\n", "line 3: duplicate"),
        ("out.csv", "audio,words\ntwo.mp3,No\n", 'requires the columns "audio" and "text"'),
        ("out.txt", "No\nYes\n", "2 texts for 3 clips"),
        ("out.jsonl", '{"audio": "two.mp3"}', 'line 1: "text" must be a string'),
    ],
)
def test_mismatched_hypotheses_are_rejected(write_file, filename, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read_hypotheses(write_file(filename, content), CLIPS)


@pytest.mark.parametrize(
    "content",
    [
        "note,Ann,Bo,Mean,WER\nn1,4,3.5,3.75,0.25\nn2,2,,2,0.5\nTotal,6,3.5,,\n",
        "note,Ann,Bo,WER\nn1,4,3.5,0.25\nn2,2,,0.5\n",
        "\ufeffStudy;;;\r\n;;;\r\nNote;Ann;Bo;WER;Comment\r\n"
        "n1;4,0;3,5;25 %;so, so\r\nn2;2;n/a;0,5\r\n",
        'WER,Note ID,Ann,Bo\n"0,25",n1,4,"3,5"\n.5,n2,2,\n',
        "note\trater\trating\tWER\nn1\tAnn\t4\t0,25\nn1\tBo\t3,5\t0,25\nn2\tAnn\t2\t0,5\n",
    ],
)
def test_ratings_table_variants_parse_identically(write_file, content):
    by_rater = {"Ann": {"n1": 4, "n2": 2}, "Bo": {"n1": 3.5}}
    expected = Ratings("rating", by_rater, {"WER": {"n1": 0.25, "n2": 0.5}})
    assert read_ratings(write_file("ratings.csv", content)) == [expected]


def test_ratings_are_grouped_by_criterion(write_file):
    content = "note,rater,accuracy,safe\n1,Ann,4,Yes\n1,Bo,5,yes\n"
    assert read_ratings(write_file("ratings.csv", content)) == [
        Ratings("accuracy", {"Ann": {"1": 4}, "Bo": {"1": 5}}),
        Ratings("safe", {"Ann": {"1": "yes"}, "Bo": {"1": "yes"}}),
    ]


def test_named_rater_columns_exclude_other_columns(write_file):
    [ratings] = read_ratings(write_file("ratings.csv", "note,age,Rater 1,rater_2\nn1,61,4,5\n"))
    assert list(ratings.by_rater) == ["Rater 1", "rater_2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("n1,4,5\nn2,3,3\n", "requires a header"),
        ("note,Ann,Ann\nn1,4,5\n", "line 1: duplicate column"),
        ("note,Ann,Bo\nn1,4,3,5\n", "line 2: the row has more cells"),
        ("note,Ann,Bo\nn1,4,5\nn1,3,3\n", "line 3: duplicate rating"),
        ("note,Ann,Bo\nn1,4,4-5\n", '"4-5" from Bo for note n1 is not a number'),
        ("note,Ann,WER\nn1,4,0.2\n", "needs 2 to 100 raters"),
        ("note,Ann,Bo\n,4,5\n", 'line 2: "note" is empty'),
    ],
)
def test_ambiguous_ratings_are_rejected(write_file, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read_ratings(write_file("ratings.csv", content))
