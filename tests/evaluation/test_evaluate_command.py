"""Tests `stapes eval` on the real model.

Tests that pass `--server` share the encoder cache of this process.
"""

import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markupsafe import escape

from tests.support.audio import AUDIO_DIRECTORY

STAPES = Path(sys.executable).with_name("stapes")


@pytest.fixture
def run_eval(tmp_path):
    def run_command(rows, *options):
        manifest = tmp_path / "manifest.jsonl"
        manifest.write_text("\n".join(map(json.dumps, rows)))
        command = [STAPES, "eval", manifest, *options]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run_command


def make_row(recording_name, text, **fields):
    return {"audio": str(AUDIO_DIRECTORY / f"{recording_name}.flac"), "text": text, **fields}


def test_table_scores_transcribed_clips_and_reports_failures(run_eval, address):
    result = run_eval(
        [
            make_row("absent", "No"),
            make_row("forty_four", "44 mg", formatted=["44 mg"]),
            make_row("four_hundred", "Give 500", formatted=["500"]),
            make_row("at_present", ""),
        ],
        f"--server={address}",
    )
    lines = [line.partition("(")[0].split() for line in result.stdout.splitlines()[1:]]
    label, similarity = lines.pop(3)
    assert (label, 0.7 < float(similarity) < 1) == ("similarity", True)
    assert lines == [
        ["WER", "25.0%", "1/4"],
        ["CER", "7.7%", "1/13"],
        ["BLEU", "61.2"],
        ["R_fmt", "50.0%", "1/2"],
        ["number", "errors", "50.0%", "1/2"],
        ["invented", "words", "2"],
    ]
    assert result.stdout.startswith("clips: 2 with speech, 1 without, 1 failed\n")
    assert "absent.flac: cannot read the file" in result.stderr
    assert result.returncode == 1


def test_file_and_manifest_keyterms_are_applied(run_eval, address, tmp_path):
    (tmp_path / "terms.csv").write_text("term\nPRESENT\n")
    rows = [
        make_row("at_present", "At present"),
        make_row("question", "What dose of warfarin should she take", medical_terms=["WARFARIN"]),
    ]
    options = "--own-keyterms", "--keyterms", tmp_path / "terms.csv", f"--server={address}"
    result = run_eval(rows, "--format=json", *options)
    scores = json.loads(result.stdout)
    texts = [transcript["text"] for transcript in scores["transcripts"]]
    assert texts == ["At PRESENT", "What dose of WARFARIN should she take"]
    assert (scores["medical_recall"]["percent"], scores["formatted_recall"]) == (100, None)
    assert result.returncode == 0


def test_normalize_ignores_spelled_out_numbers(run_eval, address):
    rows = [make_row("four_hundred", "give four hundred")]
    result = run_eval(rows, "--normalize", "--format=json", f"--server={address}")
    assert json.loads(result.stdout)["wer"]["count"] == 0


def test_noise_is_mixed_at_each_snr(run_eval):
    rows = [make_row("four_hundred", "Give 400")]
    scores = json.loads(run_eval(rows, "--snr=30", "--snr=-25", "--format=json").stdout)
    [noisy] = scores["others"]
    assert (scores["system"], scores["wer"]["count"]) == ("Stapes at 30 dB", 0)
    assert noisy["differences"]["wer"]["value"] == noisy["wer"]["percent"] > 70


def test_hypothesis_files_are_compared_and_escaped_in_html(run_eval, tmp_path):
    markup = '<script>alert(1)</script><img src="x"> {{ 7 * 7 }}'
    rows = [{"audio": "<b>a.wav", "text": "Give .5 mg now", "language": 'en" onclick="x'}]
    rows.append({"audio": "b.wav", "text": markup})
    (tmp_path / "ours.txt").write_text(f"Give 5 mg daily\n{markup}\n")
    (tmp_path / "<i>.csv").write_text("audio;text\nb.wav;\n<b>a.wav;Give\n")
    (tmp_path / "ratings.csv").write_text("note;<u>;Bo\n1;1,5;1,5\n2;3;3\n")
    options = {"hypotheses": "ours.txt", "against": "<i>.csv", "ratings": "ratings.csv"}
    files = [f"--{name}={tmp_path / file}" for name, file in options.items()]
    result = run_eval(rows, *files, "--no-similarity", "--html", tmp_path / "report.html")
    assert "ours.txt:\nWER            +" in result.stdout
    assert "Fleiss' kappa  1.000" in result.stdout

    html, tags, parser = (tmp_path / "report.html").read_text(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.feed(html)
    assert not {"script", "img", "link", "i", "u", "src", "href", "onclick"} & set(tags)
    assert escape(markup) in html
    assert "<del>now</del><ins>daily</ins>" in html
    assert "<del>.5</del><ins>5</ins>" in html


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([make_row("no", "No"), {"text": "No"}], [], 'line 2: "audio" is missing'),
        ([make_row("no", "No")], ["--own-keyterms"], "no clip in the manifest has medical_terms"),
        ([make_row("no", "No")], ["--snr=nan"], "--snr must be from"),
        ([make_row("no", "No")], ["--snr=5", "--hypotheses=x"], "no --hypotheses"),
        ([make_row("no", "No")], ["--html=absent/report.html"], "an existing directory"),
    ],
)
def test_invalid_input_prints_one_error_line(run_eval, rows, options, message):
    result = run_eval(rows, *options)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
