"""Synthesizes speech with Piper, or with an external program such as eSpeak NG."""

import re
import subprocess
from collections.abc import Iterator
from tempfile import NamedTemporaryFile

import numpy as np
import soundfile

from stapes.training.synthesis import load_voice

# Selected by a voice name of the form PROGRAM:VOICE. Each reads its text from stdin.
TTS_COMMANDS = {
    "pico": "pico2wave -l {voice} -w {file}",  # Debian's libttspico-utils
    "rhvoice": "RHVoice-test -p {voice} -o {file}",  # rhvoice, rhvoice-brazilian-portuguese
    "espeak": "espeak-ng -v {voice} -s 150 -w {file}",
    "flite": "flite -voice {voice} -o {file}",
}


def synthesize_sentences(voice_name: str, text: str) -> Iterator[tuple[np.ndarray, int]]:
    """Yields the (audio, sample rate) of `text`, synthesized with the TTS voice `voice_name`.

    Piper yields one pair per sentence. A program in `TTS_COMMANDS` yields one for the whole text.
    """
    program, _, voice = voice_name.rpartition(":")
    if not program:
        piper_text = re.sub(r"\b([ap]) m\b", lambda m: m[1].upper() + "M", text)
        for chunk in load_voice(voice_name).synthesize(piper_text):
            yield chunk.audio_float_array, chunk.sample_rate
        return
    with NamedTemporaryFile(suffix=".wav") as file:
        command = [
            part.format(voice=voice, file=file.name) for part in TTS_COMMANDS[program].split()
        ]
        subprocess.run(command, input=text.encode(), check=True)
        yield soundfile.read(file.name, dtype="float32")
