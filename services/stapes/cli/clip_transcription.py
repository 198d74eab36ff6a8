"""Transcribes the clips of a manifest for `stapes eval`, optionally mixed with noise."""

import wave
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from stapes.audio.container import decode_container
from stapes.cli import options
from stapes.cli.output import print_message, track_progress
from stapes.cli.transcribe import open_transcriber
from stapes.core.acoustic import Samples
from stapes.core.keyterms import Keyterm
from stapes.core.transcript import SAMPLE_RATE
from stapes.errors import InvalidInputError, StateError
from stapes.evaluation import Clip, spoken_in
from stapes.evaluation.noise import mix_noise
from stapes.evaluation.results import SystemOutput
from stapes.language.term_files import read_keyterms
from stapes.protocol.messages import read_chunks, transcript_of
from stapes.v1.config_pb2 import ConversationConfig, CorrectionConfig, DictationConfig
from stapes.v1.transcript_pb2 import Transcript

ClipTranscriber = Callable[[Path, str], Transcript]  # takes an audio file and its language


@dataclass(frozen=True, slots=True)
class TranscriptionOptions:
    keyterms: Path | None = None
    use_manifest_terms: bool = False
    live: bool = False
    vocabulary: bool = True
    server: str | None = None
    model: str | None = None
    snrs: tuple[float, ...] = ()
    noise: Path | None = None


def transcribe_clips(
    clips: Sequence[Clip], flags: TranscriptionOptions, is_conversation: bool
) -> list[SystemOutput]:
    """Returns the transcripts of the valid `clips`, as one output per SNR in `flags.snrs`.

    Without an SNR, returns one output without noise. Invalid clips are reported on stderr.
    """
    if flags.live and is_conversation:
        raise InvalidInputError("--live requires --mode dictate")
    keyterms = read_keyterms(flags.keyterms) if flags.keyterms else ()
    if flags.use_manifest_terms:
        keyterms = _add_manifest_terms(keyterms, clips)
    noise = _read_noise_samples(flags.noise) if flags.noise else None
    transcriber = _open_clip_transcriber(flags, keyterms, is_conversation)
    results: dict[int, list[Transcript]] = {}  # by clip index, then by SNR
    for index, clip in enumerate(track_progress(clips, "Transcribing")):
        try:
            if flags.snrs:
                speech = _read_audio_samples(clip.audio)
                mixes = (mix_noise(speech, noise, snr, seed=index) for snr in flags.snrs)
                results[index] = [_transcribe_samples(m, clip.language, transcriber) for m in mixes]
            else:
                results[index] = [transcriber(clip.audio, clip.language)]
        except (InvalidInputError, StateError) as error:  # other errors would recur for each clip
            print_message(f"{clip.audio}: {error}")
    return [
        SystemOutput(
            name,
            {index: transcripts[column].text for index, transcripts in results.items()},
            {index: spoken_in(transcripts[column]) for index, transcripts in results.items()},
        )
        for column, name in enumerate([f"Stapes at {snr:g} dB" for snr in flags.snrs] or ["Stapes"])
    ]


def _add_manifest_terms(keyterms: Sequence[Keyterm], clips: Sequence[Clip]) -> tuple[Keyterm, ...]:
    terms = {term for clip in clips for term in clip.medical_terms}
    if not terms:
        raise InvalidInputError("--own-keyterms: no clip in the manifest has medical_terms")
    return *keyterms, *map(Keyterm, sorted(terms - {keyterm.text for keyterm in keyterms}))


def _open_clip_transcriber(
    flags: TranscriptionOptions, keyterms: Sequence[Keyterm], is_conversation: bool
) -> ClipTranscriber:
    terms = options.build_keyterm_messages(keyterms)
    correction, recorded = CorrectionConfig(vocabulary=flags.vocabulary), not flags.live
    if is_conversation:
        transcriber = open_transcriber(flags.server, flags.model)
        batch_config = partial(ConversationConfig, keyterms=terms, correction=correction)
        return lambda file, tag: transcriber(batch_config(language=tag), file, lambda _: None)
    client = options.open_client(flags.server, flags.model)
    config = partial(DictationConfig, keyterms=terms, correction=correction, recorded=recorded)
    return lambda file, tag: transcript_of(client.stream(config(language=tag), read_chunks(file)))


def _read_noise_samples(file: Path) -> Samples:
    try:
        if not (noise := _read_audio_samples(file)).any():
            raise InvalidInputError("the audio is silent")
    except InvalidInputError as error:
        raise InvalidInputError(f"--noise {file}: {error}") from None
    return noise


def _read_audio_samples(file: Path) -> Samples:
    return np.concatenate([np.zeros(0, np.float32), *decode_container(iter(read_chunks(file)))])


def _transcribe_samples(audio: Samples, language: str, transcriber: ClipTranscriber) -> Transcript:
    with TemporaryDirectory() as directory:
        file = Path(directory, "mixed.wav")
        with wave.open(str(file), "wb") as writer:
            writer.setparams((1, 2, SAMPLE_RATE, len(audio), "NONE", ""))
            writer.writeframes(np.rint(audio * (2**15 - 1)).astype("<i2").tobytes())
        return transcriber(file, language)
