{{/*
One template each for the Stapes services, Triton and vLLM. Each returns the image, command,
environment, probes and shutdown timeout. Arguments: the root context and a component.
*/}}
{{- define "stapes.program.service" -}}
{{- $root := first . }}{{ $component := last . -}}
image: {{ $component.settings.image | default (include "stapes.image" $root) | quote }}
command:
  - stapes
  - serve
  - {{ $component.name }}
  {{- range $port, $option := dict "grpc" "listen" "http" "http" "monitor" "monitor" }}
  {{- with get $component.ports $port }}
  - --{{ $option }}=0.0.0.0:{{ . }}
  {{- end }}
  {{- end }}
env: {{- include "stapes.env.service" . | nindent 2 }}
liveness: {httpGet: {path: /livez, port: monitor}}
readiness: {httpGet: {path: /readyz, port: monitor}}
shutdownSeconds: {{ add $root.Values.drainSeconds 20 }}
{{- end -}}

{{- define "stapes.program.triton" -}}
{{- $root := first . }}{{ $component := last . }}{{ $image := $root.Values.image -}}
image: {{ $component.settings.image | default (printf "%s-triton:%s" $image.repository ($image.tag | default $root.Chart.AppVersion)) | quote }}
command:
  - stapes
  - models
  - serve
  {{- range $root.Values.models.prepare }}
  - {{ . | quote }}
  {{- end }}
  - --repository=/app/triton_models
  - --listen=0.0.0.0:{{ $component.ports.grpc }}
  - --http=0.0.0.0:8000 # serves only the probes
  - --metrics=0.0.0.0:{{ $component.ports.monitor }}
env:
  STAPES_MESH_TLS_DIR: /tls/mesh
  STAPES_DRAIN_SECONDS: 30 # Triton serves unary requests, not streams
  OTEL_EXPORTER_OTLP_ENDPOINT: {{ $root.Values.monitoring.otlpEndpoint | quote }}
liveness: {httpGet: {path: /v2/health/live, port: 8000}, failureThreshold: 30} # its ports are closed while it restarts itself
readiness: {httpGet: {path: /v2/health/ready, port: 8000}}
shutdownSeconds: 45
{{- end -}}

{{- define "stapes.program.vllm" -}}
{{- $root := first . }}{{ $component := last . }}{{ $settings := $component.settings -}}
image: {{ $settings.image | quote }}
command:
  - python3
  - -m
  - vllm.entrypoints.openai.api_server
  - {{ printf "--model=%s" $settings.model | quote }}
  - --max-model-len={{ int $settings.maxModelLength }}
  - --tensor-parallel-size={{ max 1 $settings.gpus }}
  - --host=0.0.0.0
  - --port={{ $component.ports.https }}
  - --ssl-certfile=/tls/mesh/tls.crt
  - --ssl-keyfile=/tls/mesh/tls.key
  - --no-enable-log-requests # requests contain transcripts
  - --disable-uvicorn-access-log
env:
  VLLM_API_KEY: {{- include "stapes.llmKey" $root | nindent 4 }}
  VLLM_NO_USAGE_STATS: 1
  VLLM_HOST_IP: 127.0.0.1 # otherwise vLLM detects its address by opening a socket to a public IP
{{- range list "liveness" "readiness" }}
{{ . }}: {httpGet: {path: /health, port: https, scheme: HTTPS}}
{{- end }}
shutdownSeconds: 60
{{- end -}}
