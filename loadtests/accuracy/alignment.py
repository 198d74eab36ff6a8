"""Measures the speech coverage of `stapes adapt align`, and the WER of its clips.

    python -m loadtests.accuracy.alignment CONSULTATIONS_MANIFEST [COUNT]

The VAD determines which frames are speech. The conversation model, which alignment does not use,
transcribes each clip separately. As a negative control, each recording is also aligned with the
next recording's text.
"""

import argparse
from pathlib import Path

import numpy as np

from loadtests.harness.server import load_audio
from stapes import evaluation
from stapes.core.acoustic import Clip
from stapes.core.transcript import SAMPLE_RATE
from stapes.language import load_language
from stapes.models.loader import load_model
from stapes.models.vad.detector import FRAME_SAMPLES, VoiceActivityDetector
from stapes.runtime.settings import Settings
from stapes.training.alignment.aligner import TextMismatchError, align_recording
from stapes.training.ngram.tuning import CachingModel
from stapes.training.recordings import Recording


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("count", type=int, nargs="?")
    args = parser.parse_args()
    settings, english = Settings(), load_language("en")
    model = CachingModel(load_model(settings.model, settings))
    conversation_model = load_model(settings.conversation_model, settings)
    consultations = evaluation.read_manifest(args.manifest)
    texts = [
        "\n\n".join(f"{t.speaker[0].upper()}: {t.text}" for t in c.turns) for c in consultations
    ]

    for index, consultation in enumerate(consultations[: args.count]):
        audio = load_audio(consultation.audio)
        model.clear_cache()
        clips = align_recording(model, Recording(audio, texts[index]), english).clips
        is_speech = np.array(VoiceActivityDetector().process_audio(audio)) > 0.5
        is_kept = np.zeros_like(is_speech)
        for clip in clips:
            end = clip.start + len(clip.audio)
            is_kept[clip.start // FRAME_SAMPLES : end // FRAME_SAMPLES] = True
        outputs = conversation_model.transcribe([Clip(clip.audio) for clip in clips])
        wer = evaluation.score(
            [evaluation.Clip(Path(), clip.text) for clip in clips],
            [" ".join(word.text for word in output.words) for output in outputs],
            normalize=True,
        ).wer
        mismatched = Recording(audio, texts[(index + 1) % len(texts)])
        try:
            control = f"{len(align_recording(model, mismatched, english).clips)} clips"
        except TextMismatchError as error:
            control = str(error)
        max_seconds = max(len(clip.audio) for clip in clips) / SAMPLE_RATE
        print(
            f"{consultation.audio.name}: {is_kept[is_speech].mean():.1%} of speech in {len(clips)}"
            f" clips of up to {max_seconds:.0f} s;"
            f" WER {wer.percent:.1f}% ({wer.count}/{wer.total}); with another text: {control}",
            flush=True,
        )


if __name__ == "__main__":
    main()
