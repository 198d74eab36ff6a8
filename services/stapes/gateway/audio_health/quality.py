"""Detects clipping, low level, noise and competing speech in one channel's windows."""

from collections import Counter, deque
from collections.abc import Iterator
from statistics import median

from stapes.core.stream_config import StreamConfig
from stapes.core.transcript import RESUME_CONTEXT_SAMPLES, Cause, Event, to_samples
from stapes.gateway.audio_health.alarm import CLIPPING, LOW_LEVEL, MASKING, Alarm
from stapes.gateway.audio_health.meter import SILENCE_DBFS, WINDOW_FRAMES, WindowStats
from stapes.models.vad.detector import FRAME_SAMPLES

# The thresholds come from "Audio health" in docs/benchmarks.md; rerun it after a change.
HOP_SAMPLES = 16 * FRAME_SAMPLES
WINDOW_SAMPLES = WINDOW_FRAMES * FRAME_SAMPLES
MIN_WINDOW_SAMPLES = to_samples(1)  # a shorter window, at an early end, shows only clipping
MIN_SPEECH_RATIO = 0.3  # of a window's frames, for it to be analyzed as speech
CAUSE_HISTORY_WINDOWS = RESUME_CONTEXT_SAMPLES // HOP_SAMPLES

# Resampling and codecs smear a clipped peak, but amplitudes stay concentrated near it, unlike in
# clean speech. Near full scale, a lower concentration is sufficient evidence.
FULL_SCALE_MIN_PEAK, FULL_SCALE_MAX_PEAK = 0.94, 2  # a higher peak implies unnormalized floats
CLIPPING_P96_RATIO = 0.87  # relative to the peak
FULL_SCALE_P96_RATIO, FULL_SCALE_P99_RATIO = 0.8, 0.92

VERY_LOW_LEVEL_DBFS = -67  # words are lost below this
LOW_LEVEL_DBFS, ADEQUATE_LEVEL_DBFS = -55, -50
LEVEL_HISTORY_WINDOWS = 16  # speech windows, whose maximum is the speaker's level
MIN_LEVEL_WINDOWS = 4  # tolerates a soft start or a brief murmur

# Clarity combines modulation and voicing. A logistic regression chose both and their weights.
VOICING_WEIGHT = 66
MIN_MODULATION_DB, MAX_MODULATION_DB = 15, 35  # a steady hum has less; more adds no clarity
MASKED_CLARITY_DB, GOOD_CLARITY_DB, HIGH_CLARITY_DB = 71, 75, 80
BABBLE_SPEECH_RATIO, OVERLAP_SPEECH_RATIO = 0.85, 0.7  # thresholds of `confident_speech_ratio`
BABBLE_VOICING, OVERLAP_VOICING = 0.72, 0.62
OVERLAP_PITCH_OCTAVES = 0.4
TRANSIENT_MARGIN_DB = 9  # by which a cough, a cry or a knock during speech exceeds the voiced level
# A murmur or a sentence edge has low clarity without masking. Margins below the speaker's level:
SOFT_SPEECH_MARGIN_DB, SOFT_FLOOR_MARGIN_DB = 8, 30
DEFAULT_SPEECH_DBFS = -28  # assumed until speech is measured
MIN_SNR_DB, RECOVERY_SNR_DB = 12, 20  # of the speaker's level to the background during pauses


class QualityAnalyzer:
    def __init__(self, channel: int, config: StreamConfig) -> None:
        self._clipping = Alarm(CLIPPING, channel, config)
        self._low_level = Alarm(LOW_LEVEL, channel, config)
        self._masking = Alarm(MASKING, channel, config)
        self._levels: deque[float] = deque(maxlen=LEVEL_HISTORY_WINDOWS)
        self._voiced_levels: deque[float] = deque(maxlen=LEVEL_HISTORY_WINDOWS)
        self._causes: deque[tuple[int, Cause | None]] = deque(maxlen=CAUSE_HISTORY_WINDOWS)
        self._hop_span = 0, 0  # the window's new samples; shorter than a hop around a flush

    def add_window(self, window: WindowStats, end: int) -> None:
        self._hop_span = max(self._hop_span[1], end - HOP_SAMPLES), end
        if has_speech(window):
            self._levels.append(window.level_dbfs)
            self._causes.append((end, _estimate_masking_cause(window)))
            if window.voiced_dbfs > SILENCE_DBFS:
                self._voiced_levels.append(window.voiced_dbfs)

    def detect_events(self, window: WindowStats, end: int, is_flush: bool) -> Iterator[Event]:
        """Yields the quality events of `window`. Requires a prior `add_window` call with it."""
        is_complete = window.sample_count >= (MIN_WINDOW_SAMPLES if is_flush else WINDOW_SAMPLES)
        if not has_speech(window):
            if is_complete:
                yield from self._detect_background_noise(window, end)
        elif window.sample_count >= MIN_WINDOW_SAMPLES or is_flush:
            if _is_clipped(window):
                yield from self._clipping.report_fault(end - window.sample_count, end)
                return
            yield from self._clipping.report_healthy_span(*self._hop_span)
            if is_complete:
                yield from self._detect_faults(window, end, is_flush)

    def get_suspected_cause(self, start: int, end: int) -> Cause | None:
        """Returns the modal cause from `start` to `end` if most windows have one, else None."""
        min_offset, max_offset = start + MIN_WINDOW_SAMPLES, end + HOP_SAMPLES
        causes = [cause for offset, cause in self._causes if min_offset < offset <= max_offset]
        counts = Counter(filter(None, causes))
        return counts.most_common(1)[0][0] if 2 * counts.total() > len(causes) else None

    def _detect_faults(self, window: WindowStats, end: int, is_flush: bool) -> Iterator[Event]:
        start, speaker_level = end - window.sample_count, max(self._levels)
        recent_level = max(list(self._levels)[-MIN_LEVEL_WINDOWS:])
        is_too_low = speaker_level < LOW_LEVEL_DBFS or recent_level < VERY_LOW_LEVEL_DBFS
        if is_too_low and (is_flush or len(self._levels) >= MIN_LEVEL_WINDOWS):
            yield from self._low_level.report_fault(start, end)
        if window.level_dbfs < LOW_LEVEL_DBFS:
            return
        if window.level_dbfs > ADEQUATE_LEVEL_DBFS:
            yield from self._low_level.report_healthy_span(*self._hop_span)
        is_soft = window.level_dbfs < speaker_level - SOFT_SPEECH_MARGIN_DB
        if is_soft and window.floor_dbfs < speaker_level - SOFT_FLOOR_MARGIN_DB:
            yield from self._masking.report_healthy_span(*self._hop_span)
        elif _compute_clarity(window) < MASKED_CLARITY_DB:
            yield from self._masking.report_fault(start, end, _classify_masking(window))
        elif self._voiced_levels and _has_transient(window, median(self._voiced_levels)):
            yield from self._masking.report_fault(start, end, Cause.NOISE)
        elif _compute_clarity(window) > GOOD_CLARITY_DB:
            yield from self._masking.report_healthy_span(*self._hop_span)
        else:
            self._masking.reset_hold_time()

    def _detect_background_noise(self, window: WindowStats, end: int) -> Iterator[Event]:
        speaker_level = median(self._levels) if self._levels else DEFAULT_SPEECH_DBFS
        if window.floor_dbfs > max(speaker_level - MIN_SNR_DB, LOW_LEVEL_DBFS):
            yield from self._masking.report_fault(end - window.sample_count, end, Cause.NOISE)
        elif window.level_dbfs < speaker_level - RECOVERY_SNR_DB:
            yield from self._masking.report_healthy_span(*self._hop_span)


def has_speech(window: WindowStats) -> bool:
    """Returns whether `window` has speech, including faint speech that the VAD misses."""
    is_faint = window.level_dbfs < LOW_LEVEL_DBFS and window.modulation_db > MIN_MODULATION_DB
    is_faint_speech = is_faint and _compute_clarity(window) > GOOD_CLARITY_DB
    return window.speech_ratio >= MIN_SPEECH_RATIO or is_faint_speech


def _is_clipped(window: WindowStats) -> bool:
    p96, p99, peak = window.amplitude_p96, window.amplitude_p99, window.amplitude_p998
    if FULL_SCALE_MIN_PEAK < peak < FULL_SCALE_MAX_PEAK:
        return p96 > FULL_SCALE_P96_RATIO * peak or p99 > FULL_SCALE_P99_RATIO * peak
    return p96 > CLIPPING_P96_RATIO * peak and window.level_dbfs > ADEQUATE_LEVEL_DBFS


def _has_transient(window: WindowStats, typical_voiced_dbfs: float) -> bool:
    return window.unvoiced_dbfs > max(window.voiced_dbfs, typical_voiced_dbfs) + TRANSIENT_MARGIN_DB


def _compute_clarity(window: WindowStats) -> float:
    return min(window.modulation_db, MAX_MODULATION_DB) + VOICING_WEIGHT * window.voicing


def _classify_masking(window: WindowStats) -> Cause:
    is_speech = window.confident_speech_ratio >= BABBLE_SPEECH_RATIO
    is_voiced = window.voicing >= BABBLE_VOICING
    is_babble = (is_speech or is_voiced) and window.low_level_voicing >= OVERLAP_VOICING
    return Cause.COMPETING_SPEECH if is_babble else Cause.NOISE


def _estimate_masking_cause(window: WindowStats) -> Cause | None:
    has_wide_pitch = window.pitch_std_octaves >= OVERLAP_PITCH_OCTAVES
    has_two_voices = has_wide_pitch or window.low_level_voicing >= OVERLAP_VOICING
    if window.confident_speech_ratio >= OVERLAP_SPEECH_RATIO and has_two_voices:
        return Cause.COMPETING_SPEECH
    return Cause.NOISE if _compute_clarity(window) < HIGH_CLARITY_DB else None
