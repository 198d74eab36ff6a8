"""Learns each term from one corrected sentence, and measures its recall in a second sentence.

python -m loadtests.accuracy.term_learning MANIFEST

The manifest has two consecutive clips per term, as datasets/term_learning.txt does. One profile
learns all the terms, so false matches between terms are included in the result.
"""

import argparse
from pathlib import Path

from stapes.app.embedded import EmbeddedClient
from stapes.app.pipeline import Pipeline
from stapes.evaluation import read_manifest
from stapes.gateway.profiles import learned_terms
from stapes.gateway.profiles.term_learning import TermLearner
from stapes.language import load_language
from stapes.protocol.messages import read_chunks, transcript_of
from stapes.protocol.profile_merging import get_additional_keyterms
from stapes.runtime.settings import load_settings
from stapes.v1.config_pb2 import DictationConfig
from stapes.v1.profile_pb2 import Lesson, Profile


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    clips = read_manifest(parser.parse_args().manifest)
    pipeline, profile = Pipeline(load_settings()), Profile()
    client, lexicon = EmbeddedClient(pipeline), pipeline.create_backend().load_lexicon("en")

    def dictate_file(audio_path: Path, profile: Profile) -> str:
        config = DictationConfig(recorded=True, keyterms=get_additional_keyterms([], profile))
        return transcript_of(client.stream(config, read_chunks(audio_path))).text

    for clip in clips[::2]:
        hypothesis = dictate_file(clip.audio, Profile())
        learner = TermLearner(load_language("en"), lexicon, profile)
        updates = learner.extract_updates(hypothesis, clip.text)
        learned_terms.apply_updates(updates, 0, profile)
        for update in updates:
            print(f"{update.written} -> {update.corrected}: {Lesson.Outcome.Name(update.outcome)}")
    matches_before = matches_after = 0
    for clip in clips[1::2]:
        texts = dictate_file(clip.audio, Profile()), dictate_file(clip.audio, profile)
        matches_before += clip.medical_terms[0] in texts[0]
        matches_after += clip.medical_terms[0] in texts[1]
        print(*texts, sep=" | ")
    print(f"of {len(clips) // 2} terms, {matches_before} correct before and {matches_after} after")


if __name__ == "__main__":
    main()
