"""Converts marked-up dictation scripts into speech, references and a manifest.

Each line is one dictation, after an optional name and a tab. `{spoken|written}` is a formatted
entity, `[words]` a medical term, and every punctuation mark outside braces is spoken (↵ new line,
¶ new paragraph). Voices are used in rotation. Piper is stochastic, so the audio differs by run.
"""

import argparse
import json
import re
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile
import soxr

from loadtests.synthesis.tts_voices import synthesize_sentences

TTS_SAMPLE_RATE = 16_000
GAIN = 0.7  # Piper peaks at full scale, and resampling overshoots
FRAME_SAMPLES = TTS_SAMPLE_RATE // 100
SILENCE_THRESHOLD = 0.01  # relative to the loudest frame's RMS: -40 dB

TTS_VOICES = {
    "en": [f"en_US-{name}-medium" for name in ("kristin", "john", "ljspeech", "bryce", "norman")],
    "de": ["pico:de-DE"],
    "fr": ["pico:fr-FR"],
    "pt": ["rhvoice:Leticia-F123"],
    "nb": ["espeak:nb"],
}
PUNCTUATION = ".,:;?()↵¶"
PUNCTUATION_NAMES = {
    "en": "period, comma, colon, semicolon, question mark, open parenthesis, close parenthesis,"
    " new line, new paragraph",
    "de": "Punkt, Komma, Doppelpunkt, Semikolon, Fragezeichen, Klammer auf, Klammer zu,"
    " neue Zeile, neuer Absatz",
    "fr": "point, virgule, deux points, point-virgule, point d'interrogation,"
    " ouvrez la parenthèse, fermez la parenthèse, à la ligne, nouveau paragraphe",
    "pt": "ponto, vírgula, dois pontos, ponto e vírgula, ponto de interrogação, abre parênteses,"
    " fecha parênteses, nova linha, novo parágrafo",
    "nb": "punktum, komma, kolon, semikolon, spørsmålstegn, parentes, parentes slutt,"
    " ny linje, nytt avsnitt",
}
ENTITY_PATTERN = re.compile(r"\{([^|}]*)\|([^}]*)\}")
TERM_PATTERN = re.compile(r"\[([^\]]*)\]")


def render_written_text(script: str) -> str:
    text = TERM_PATTERN.sub(r"\1", ENTITY_PATTERN.sub(r"\2", script))
    return re.sub(r" ?↵ ?", "\n", re.sub(r" ?¶ ?", "\n\n", text))


def split_spoken_phrases(script: str, language: str) -> list[str]:
    """Returns the spoken form of `script`, split at sentence ends and line breaks."""
    text = TERM_PATTERN.sub(r"\1", ENTITY_PATTERN.sub(r"\1", script))
    names = dict(zip(PUNCTUATION, PUNCTUATION_NAMES[language].split(", "), strict=True))
    spoken_text = "".join(
        f" {names[c]} " + ("|" if c in ".?↵¶" else "") if c in names else c for c in text
    )
    return [" ".join(phrase.split()) for phrase in spoken_text.split("|") if phrase.strip()]


def synthesize_speech(voice: str, phrases: list[str], pause_seconds: float) -> np.ndarray:
    silence = np.zeros(round(pause_seconds * TTS_SAMPLE_RATE), np.float32)
    audio = [silence]
    for phrase in phrases:
        for sentence, sample_rate in synthesize_sentences(voice, phrase + "."):
            audio += [soxr.resample(sentence, sample_rate, TTS_SAMPLE_RATE) * GAIN, silence]
    return np.concatenate(audio)


def trim_silence(audio: np.ndarray) -> np.ndarray:
    """Returns `audio` without the leading and trailing frames below `SILENCE_THRESHOLD`."""
    frames = audio[: len(audio) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    levels = np.sqrt(np.mean(frames**2, axis=1))
    speech_indexes = np.flatnonzero(levels > SILENCE_THRESHOLD * levels.max())
    return frames[speech_indexes[0] : speech_indexes[-1] + 1].ravel()


def build_manifest_row(
    audio_filename: str, speaker: str, script: str, language: str
) -> dict[str, object]:
    return {
        "audio": audio_filename,
        "language": language,
        "speaker": speaker,
        "text": render_written_text(script),
        "spoken": " ".join(split_spoken_phrases(script, language)).lower(),
        "medical_terms": [render_written_text(term) for term in TERM_PATTERN.findall(script)],
        "formatted": [form for _, form in ENTITY_PATTERN.findall(script)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--language", choices=TTS_VOICES, default="en")
    parser.add_argument("--voices", nargs="+", help="Piper voices by name, or PROGRAM:VOICE")
    parser.add_argument("--pause", type=float, default=0.5, help="seconds between sentences")
    parser.add_argument("--trim", action="store_true", help="trim leading and trailing silence")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)

    voices = cycle(args.voices or TTS_VOICES[args.language])
    with (args.out / "manifest.jsonl").open("w", encoding="utf-8") as manifest:
        for number, line in enumerate(args.scripts.read_text(encoding="utf-8").splitlines()):
            name, _, script = line.rpartition("\t")
            voice = next(voices)
            speaker = voice.split(":")[0] if ":" in voice else voice.split("-")[1]
            file = f"{name or f'{number:02}-{speaker}'}.flac"
            audio = synthesize_speech(
                voice, split_spoken_phrases(script, args.language), args.pause
            )
            soundfile.write(
                args.out / file, trim_silence(audio) if args.trim else audio, TTS_SAMPLE_RATE
            )
            row = build_manifest_row(file, speaker, script, args.language)
            print(json.dumps(row, ensure_ascii=False), file=manifest, flush=True)


if __name__ == "__main__":
    main()
