"""The `stapes adapt finetune` command, which fine-tunes the English dictation model."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stapes.cli import options
from stapes.cli.options import FileOption, NameOption
from stapes.cli.output import print_message, track_progress
from stapes.core.transcript import to_samples
from stapes.errors import InvalidInputError
from stapes.language import load_language
from stapes.language.term_files import read_keyterms
from stapes.runtime.extras import require_extra

if TYPE_CHECKING:
    from stapes.runtime.settings import Settings
    from stapes.training.recordings import AlignedClip

DEFAULT_TTS_VOICES = [f"en_US-{name}-medium" for name in ("kristin", "ljspeech", "bryce", "norman")]
HELD_OUT_STRIDE = 5
ManifestOption = partial(Option, metavar="MANIFEST")


def run_finetuning(
    manifests: Annotated[list[Path], Argument(metavar="MANIFEST...", help="Training clips.")],
    out: Annotated[Path, Option(metavar="DIR", help="New directory for the model.")],
    general: Annotated[Path, ManifestOption(help="General speech, for rehearsal and validation.")],
    held_out: Annotated[
        Path | None, ManifestOption(help="Validation clips. Default: every fifth training clip.")
    ] = None,
    terms: Annotated[Path | None, FileOption(help="Keyterm file of terms to synthesize.")] = None,
    voice: Annotated[
        list[str] | None, NameOption(help="Piper voice name or .onnx file. Repeatable.")
    ] = None,
    repeats: Annotated[int, Option(min=1, help="Synthesized clips per term and voice.")] = 2,
    noise: Annotated[
        list[Path] | None, FileOption(help="Noise to mix in, besides white noise. Repeatable.")
    ] = None,
    blocks: Annotated[int, Option(min=1, help="Top encoder blocks to train, out of 24.")] = 4,
    epochs: Annotated[int, Option(min=1, help="Passes over the training clips.")] = 4,
    batch_seconds: Annotated[int, Option(min=1, help="Seconds of audio per training step.")] = 16,
    model: options.Model = None,
) -> None:
    """Fine-tune the English dictation model on a site's clips and terms, for STAPES_MODEL."""
    from stapes.models import device, loader
    from stapes.runtime.settings import load_settings
    from stapes.training import output_files, recordings

    output_files.validate_output_path(out, is_directory=True)
    with require_extra("training"):
        import torch

        from stapes.training import lora, synthesis
        from stapes.training.finetuning import finetune_model

    settings = load_settings(model=model)
    device.require_device(settings)
    keyterms = read_keyterms(terms) if terms else ()
    noises = [recordings.read_audio(file) for file in noise or ()]
    manifest_groups = [manifests, [general], [held_out] if held_out else []]
    clips, general_clips, held_out_clips = _load_aligned_clip_sets(manifest_groups, settings)
    if not held_out:
        held_out_clips = clips[HELD_OUT_STRIDE - 1 :: HELD_OUT_STRIDE]
        del clips[HELD_OUT_STRIDE - 1 :: HELD_OUT_STRIDE]
    if not held_out_clips:
        raise InvalidInputError(f"expected at least {HELD_OUT_STRIDE} clips, or --held-out")
    clips += general_clips[1::2]  # rehearsal prevents forgetting; the other half is for validation
    voices, english = voice or DEFAULT_TTS_VOICES, load_language("en")
    for keyterm in track_progress(keyterms, "Synthesizing terms"):
        clips += synthesis.synthesize_term_clips(keyterm, voices, repeats, english, len(clips))

    torch.manual_seed(0)
    torch.set_num_threads(settings.threads)
    device_name = "cuda" if device.uses_gpu(settings) else "cpu"
    lora_model = lora.LoraModel(loader.fetch_checkpoint(settings.model), blocks, device_name)
    validation_sets: dict[str, Sequence[AlignedClip]] = {
        "held-out clips": held_out_clips,
        "general speech": general_clips[::2],
    }
    strength, results = finetune_model(
        lora_model, clips, validation_sets, noises, epochs, batch_seconds, track_progress
    )
    lora_model.save_checkpoint(out)
    print(*results, f"{out}: saved with {strength:.0%} of the change", sep="\n")


def _load_aligned_clip_sets(
    manifest_groups: list[list[Path]], settings: "Settings"
) -> list[list["AlignedClip"]]:
    from stapes.audio.manifest import Clip, read_manifest
    from stapes.language.spoken_form.slots import normalize_phrase
    from stapes.models.loader import load_model
    from stapes.training.alignment.aligner import MAX_CLIP_SAMPLES, align_recording
    from stapes.training.recordings import AlignedClip, Recording, read_audio

    get_model = cache(lambda: load_model(settings.model, settings))

    def align_clip(clip: Clip) -> list[AlignedClip]:
        audio, language = read_audio(clip.audio), load_language(clip.language)
        if language.code != "en":
            raise InvalidInputError(f"{clip.audio}: language must be en, got {language.code}")
        spoken_text = normalize_phrase(clip.spoken)
        if spoken_text and to_samples(0.1) < len(audio) <= MAX_CLIP_SAMPLES + to_samples(2):
            return [AlignedClip(audio, clip.text, spoken_text, 0)]
        try:
            recording = Recording(audio, clip.text)
            return align_recording(get_model(), recording, language, is_corrected=True).clips
        except InvalidInputError as error:
            print_message(f"{clip.audio} is skipped: {error}")
            return []

    clip_sets = [
        [clip for file in group for clip in read_manifest(file)] for group in manifest_groups
    ]
    training_files = {clip.audio.resolve() for clip in clip_sets[0]}
    for clip in (clip for clips in clip_sets[1:] for clip in clips):
        if clip.audio.resolve() in training_files:
            raise InvalidInputError(f"{clip.audio} is listed both for training and for validation")
    aligned_sets = [
        [aligned for clip in track_progress(clips, "Reading") for aligned in align_clip(clip)]
        for clips in clip_sets
    ]
    for group, aligned_clips in zip(manifest_groups, aligned_sets, strict=True):
        if group and not aligned_clips:
            raise InvalidInputError(f"{group[0]} has no clip whose text matches its audio")
    return aligned_sets
