"""Converts API transcripts to the input of `score_speakers`."""

from stapes.evaluation.diarization_metrics import Spoken
from stapes.v1.transcript_pb2 import Transcript


def spoken_in(transcript: Transcript) -> list[Spoken]:
    return [
        Spoken(s.speaker, s.start.ToMilliseconds() / 1000, s.end.ToMilliseconds() / 1000, s.text)
        for s in transcript.segments
        if s.speaker
    ]
