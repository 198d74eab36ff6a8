# Prometheus rules. Each target needs the labels job="stapes" and component=ROLE; the chart substitutes
# its job label. docs/operations/monitoring.md has an entry for each alert.
groups:
  - name: stapes
    rules:
      - alert: StapesGatewayDown
        expr: absent(up{job="stapes", component="gateway"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway is running, so all client requests fail.
      - alert: StapesCannotTranscribe
        expr: min by (job, role) (stapes_replicas_ready{job="stapes", role=~"recognizer|formatter"}) < 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A caller has no ready {{ $labels.role }}, so its streams fail.
      - alert: StapesCallsFailing
        expr: >-
          sum by (job) (rate(stapes_calls_total{job="stapes", component="gateway", code=~"INTERNAL|UNAVAILABLE|UNKNOWN|DATA_LOSS"}[10m]))
          / sum by (job) (rate(stapes_calls_total{job="stapes", component="gateway"}[10m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of calls fail with a server error.
      - alert: StapesStreamsRefused
        expr: sum by (job, component) (increase(stapes_shed_total{job="stapes", what="stream"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.component }} is rejecting new streams.
      - alert: StapesServiceMissing
        expr: min by (job, role) (stapes_replicas_ready{job="stapes", role!~"recognizer|formatter"}) < 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A caller has no ready {{ $labels.role }}. Transcription continues without it.
      - alert: StapesWorkerDown
        expr: absent(up{job="stapes", component="worker"} == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No worker is running, so batch jobs wait and expired data is not erased.
      - alert: StapesReplicaDown
        expr: up{job="stapes"} < 1
        for: 30m # a new pod may be downloading its models
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.component }} replica cannot be scraped.
      - alert: StapesNearCapacity
        expr: >-
          sum by (job, component) (stapes_active_streams{job="stapes", component!="worker"})
          / sum by (job, component) (stapes_stream_capacity{job="stapes"}) > 0.85
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.component }} is above 85% of its stream capacity.
      - alert: StapesSlowFinals
        expr: histogram_quantile(0.95, sum by (job, mode, le) (rate(stapes_final_delay_seconds_bucket{job="stapes"}[5m]))) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The p95 latency of {{ $labels.mode }} finals exceeds 3 s.
      - alert: StapesFailingOver
        expr: sum by (job, role) (increase(stapes_failovers_total{job="stapes"}[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Streams are repeatedly failing over between {{ $labels.role }} replicas.
      - alert: StapesStepsSkipped
        expr: sum by (job, type) (increase(stapes_events_total{job="stapes", type=~"(correction|restyling|diarization)_skipped"}[10m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: There were over 10 {{ $labels.type }} events in 10 minutes.
      - alert: StapesJobsWaiting
        expr: max by (job) (stapes_queue_depth{job="stapes", queue="jobs"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The batch queue has not been empty for an hour.
      - alert: StapesPoorAudio
        expr: >-
          sum by (job) (increase(stapes_events_total{job="stapes", type=~"speech_quality_issue|speech_without_words"}[30m]))
          / clamp_min(sum by (job) (increase(stapes_audio_seconds_total{job="stapes"}[30m])) / 60, 30) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: There is more than one audio-quality event per minute of audio.
      - alert: StapesCallersRejected
        expr: sum by (job) (increase(stapes_calls_total{job="stapes", code="UNAUTHENTICATED"}[10m])) > 50
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 50 calls in 10 minutes had a missing or invalid credential.
      - alert: StapesTritonQueueing
        expr: >-
          sum by (job, model) (rate(nv_inference_queue_duration_us{job="stapes"}[5m])) / 1e6
          / sum by (job, model) (rate(nv_inference_request_success{job="stapes"}[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests for {{ $labels.model }} wait over 0.5 s in Triton.
      - alert: StapesLlmQueueing
        expr: avg by (job) (avg_over_time(vllm:num_requests_waiting{job="stapes"}[5m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The mean vLLM queue length exceeds 5 requests per replica.
