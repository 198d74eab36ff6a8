"""Prometheus metric definitions. Label values come from the code, never from a caller."""

from prometheus_client import Counter, Gauge, Histogram

LATENCY_BUCKETS_SECONDS = (0.005, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10, 30)

STAGE_SECONDS = Histogram(
    "stapes_stage_seconds",
    "Time that a final utterance spends in a stage, queues and the network included",
    ["stage"],
    buckets=LATENCY_BUCKETS_SECONDS,
)
FINAL_DELAY_SECONDS = Histogram(
    "stapes_final_delay_seconds",
    "From the end of speech to its final, on live streams",
    ["mode"],
    buckets=LATENCY_BUCKETS_SECONDS,
)
REAL_TIME_FACTOR = Histogram(
    "stapes_real_time_factor",
    "Seconds of recognition for each second of an utterance",
    buckets=(0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2),
)
ACTIVE_STREAMS = Gauge("stapes_active_streams", "Streams that are open in this process")
STREAM_CAPACITY = Gauge("stapes_stream_capacity", "Streams that this process admits")
QUEUE_DEPTH = Gauge("stapes_queue_depth", "Utterances or batch jobs that are waiting", ["queue"])
TASKS = Gauge("stapes_tasks", "Tasks on the event loop")
REPLICAS_READY = Gauge("stapes_replicas_ready", "Replicas that this process can use", ["role"])
AUDIO_SECONDS = Counter("stapes_audio_seconds", "Audio that was transcribed", ["mode"])
LOAD_SHED = Counter("stapes_shed", "Interims dropped and streams refused under load", ["what"])
CORRECTIONS = Counter("stapes_corrections", "Proposed edits, by outcome", ["source", "outcome"])
EVENTS = Counter("stapes_events", "Events sent with transcripts", ["type", "cause"])
CALLS = Counter("stapes_calls", "Calls that have ended", ["method", "code"])
FAILOVERS = Counter("stapes_failovers", "Streams that lost their replica", ["role"])

# Initialized to 0, since rate() misses the first increment of a new series.
for label in ("interim", "stream"):
    LOAD_SHED.labels(label)
