# For `promtool test rules`. Each check lists every alert that fires. Samples are a minute apart.
rule_files: [../../deploy/helm/stapes/files/alerts.yaml]
tests:
  - name: no alert fires just below the thresholds
    interval: 1m
    input_series:
      - &gateway {series: 'up{job="stapes", component="gateway"}', values: 1x70}
      - &worker {series: 'up{job="stapes", component="worker"}', values: 1x70}
      - {series: 'stapes_active_streams{job="stapes", component="recognizer"}', values: 84x70}
      - {series: 'stapes_stream_capacity{job="stapes", component="recognizer"}', values: 100x70}
      - {series: 'stapes_final_delay_seconds_bucket{job="stapes", mode="dictation", le="1.0"}', values: 0+50x70}
      - {series: 'stapes_final_delay_seconds_bucket{job="stapes", mode="dictation", le="3.0"}', values: 0+96x70}
      - {series: 'stapes_final_delay_seconds_bucket{job="stapes", mode="dictation", le="5.0"}', values: 0+100x70}
      - {series: 'stapes_final_delay_seconds_bucket{job="stapes", mode="dictation", le="+Inf"}', values: 0+100x70}
      - {series: 'stapes_queue_depth{job="stapes", queue="jobs"}', values: 3x40 0 3x28}
      - {series: 'nv_inference_queue_duration_us{job="stapes", model="ctc"}', values: 0+49000000x70}
      - {series: 'nv_inference_request_success{job="stapes", model="ctc"}', values: 0+100x70}
      - {series: 'vllm:num_requests_waiting{job="stapes"}', values: 5x70}
      - {series: 'stapes_replicas_ready{job="stapes", role="recognizer"}', values: 1x70}
      - {series: 'stapes_replicas_ready{job="stapes", role="diarizer"}', values: 1x70}
      - {series: 'stapes_calls_total{job="stapes", code="OK", component="gateway"}', values: 0+100x70}
      - {series: 'stapes_calls_total{job="stapes", code="UNAVAILABLE", component="gateway"}', values: 0+5x70}
      - {series: 'stapes_calls_total{job="stapes", code="UNAUTHENTICATED", component="gateway"}', values: 0+4x70}
      - {series: 'stapes_shed_total{job="stapes", what="interim", component="gateway"}', values: 0+500x70}
      - {series: 'stapes_audio_seconds_total{job="stapes"}', values: 0+6000x70}
      - {series: 'stapes_events_total{job="stapes", type="speech_quality_issue"}', values: 0+90x70}
      - {series: 'stapes_events_total{job="stapes", type="correction_skipped"}', values: 0+0.9x70}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
      - expr: *firing
        eval_time: 65m

  - name: no alert fires on transient faults or on poor audio at low traffic
    interval: 1m
    input_series:
      - *gateway
      - *worker
      - {series: 'stapes_replicas_ready{job="stapes", role="formatter"}', values: 2x9 0 2x60}
      - {series: 'stapes_failovers_total{job="stapes", role="recognizer"}', values: 0x9 40x60}
      - {series: 'stapes_shed_total{job="stapes", what="stream", component="gateway"}', values: 0x9 9x60}
      - {series: 'up{job="stapes", component="triton"}', values: 1x9 0x10 1x50}
      - {series: 'stapes_audio_seconds_total{job="stapes"}', values: 0+6x70}
      - {series: 'stapes_events_total{job="stapes", type="speech_without_words"}', values: 0+0.5x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
      - expr: *firing
        eval_time: 13m
      - expr: *firing
        eval_time: 15m
      - expr: *firing
        eval_time: 20m
      - expr: *firing
        eval_time: 30m

  - name: missing scrape targets
    interval: 1m
    input_series:
      - {series: 'up{job="other", component="gateway"}', values: 1x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="StapesGatewayDown"}', value: 1}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="StapesGatewayDown"}', value: 1}
          - {labels: '{alertname="StapesWorkerDown"}', value: 1}

  - name: service outages
    interval: 1m
    input_series:
      - *gateway
      - *worker
      - {series: 'up{job="stapes", component="recognizer"}', values: 0x70}
      - {series: 'stapes_replicas_ready{job="stapes", role="recognizer", pod="a"}', values: 0x70}
      - {series: 'stapes_replicas_ready{job="stapes", role="recognizer", pod="b"}', values: 2x70}
      - {series: 'stapes_replicas_ready{job="stapes", role="diarizer"}', values: 0x70}
      - {series: 'stapes_failovers_total{job="stapes", role="recognizer"}', values: 0+1x70}
      - {series: 'stapes_calls_total{job="stapes", code="OK", component="gateway"}', values: 0+100x70}
      - {series: 'stapes_calls_total{job="stapes", code="UNAVAILABLE", component="gateway"}', values: 0+6x70}
      - {series: 'stapes_events_total{job="stapes", type="correction_skipped"}', values: 0+2x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="StapesCannotTranscribe"}', value: 1}
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - {labels: '{alertname="StapesCannotTranscribe"}', value: 1}
          - {labels: '{alertname="StapesCallsFailing"}', value: 1}
          - {labels: '{alertname="StapesServiceMissing"}', value: 1}
          - {labels: '{alertname="StapesReplicaDown"}', value: 1}
          - {labels: '{alertname="StapesFailingOver"}', value: 1}
          - {labels: '{alertname="StapesStepsSkipped"}', value: 1}

  - name: overload
    interval: 1m
    input_series:
      - *gateway
      - *worker
      - {series: 'stapes_active_streams{job="stapes", component="recognizer"}', values: 86x70}
      - {series: 'stapes_stream_capacity{job="stapes", component="recognizer"}', values: 100x70}
      - {series: 'stapes_final_delay_seconds_bucket{job="stapes", mode="dictation", le="1.0"}', values: 0+50x70}
      - {series: 'stapes_final_delay_seconds_bucket{job="stapes", mode="dictation", le="3.0"}', values: 0+94x70}
      - {series: 'stapes_final_delay_seconds_bucket{job="stapes", mode="dictation", le="5.0"}', values: 0+100x70}
      - {series: 'stapes_final_delay_seconds_bucket{job="stapes", mode="dictation", le="+Inf"}', values: 0+100x70}
      - {series: 'stapes_queue_depth{job="stapes", queue="jobs"}', values: 3x70}
      - {series: 'nv_inference_queue_duration_us{job="stapes", model="ctc"}', values: 0+51000000x70}
      - {series: 'nv_inference_request_success{job="stapes", model="ctc"}', values: 0+100x70}
      - {series: 'vllm:num_requests_waiting{job="stapes"}', values: 6x70}
      - {series: 'stapes_shed_total{job="stapes", what="stream", component="gateway"}', values: 0+1x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="StapesStreamsRefused"}', value: 1}
      - expr: *firing
        eval_time: 61m
        exp_samples:
          - {labels: '{alertname="StapesStreamsRefused"}', value: 1}
          - {labels: '{alertname="StapesNearCapacity"}', value: 1}
          - {labels: '{alertname="StapesSlowFinals"}', value: 1}
          - {labels: '{alertname="StapesJobsWaiting"}', value: 1}
          - {labels: '{alertname="StapesTritonQueueing"}', value: 1}
          - {labels: '{alertname="StapesLlmQueueing"}', value: 1}

  - name: client errors and poor audio
    interval: 1m
    input_series:
      - *gateway
      - *worker
      - {series: 'stapes_calls_total{job="stapes", code="UNAUTHENTICATED", component="gateway"}', values: 0+6x70}
      - {series: 'stapes_calls_total{job="stapes", code="INVALID_ARGUMENT", component="gateway"}', values: 0+60x70}
      - {series: 'stapes_audio_seconds_total{job="stapes"}', values: 0+6000x70}
      - {series: 'stapes_events_total{job="stapes", type="speech_quality_issue"}', values: 0+110x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="StapesPoorAudio"}', value: 1}
          - {labels: '{alertname="StapesCallersRejected"}', value: 1}
