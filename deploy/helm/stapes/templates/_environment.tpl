{{/* Renders a container's `env` from a map of names to values or to sources such as secretKeyRef. Omits empty values. */}}
{{- define "stapes.env" -}}
{{- range $name, $value := . }}
{{- if kindIs "map" $value }}
- {name: {{ $name | quote }}, valueFrom: {{ toJson $value }}}
{{- else if not (has (toJson $value) (list "\"\"" "null")) }}
- {name: {{ $name | quote }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | toJson }}}
{{- end }}
{{- end }}
{{- end -}}

{{- define "stapes.joinPairs" -}}
{{- $pairs := list }}
{{- range $name, $value := . }}{{ $pairs = append $pairs (printf "%s=%s" $name $value) }}{{ end }}
{{- join "," $pairs }}
{{- end -}}

{{/* The templates below return maps for `stapes.env`. This one applies to every container. */}}
{{- define "stapes.env.common" -}}
HOME: /tmp
USER: stapes # torch looks up the user name, and the pod's user id may have no passwd entry
DO_NOT_TRACK: 1
HF_HUB_DISABLE_TELEMETRY: 1
ORT_DISABLE_TELEMETRY: 1
HF_HUB_OFFLINE: {{ ternary 1 "" .Values.models.offline }}
{{- end -}}

{{- define "stapes.env.database" -}}
STAPES_DATABASE_URL:
  secretKeyRef: {name: {{ .Values.database.existingSecret | quote }}, key: {{ .Values.database.secretKey | quote }}}
{{- end -}}

{{/* Arguments: the root context and a component. */}}
{{- define "stapes.env.models" -}}
{{- $root := first . }}{{ $component := last . }}{{ $models := $root.Values.models -}}
{{ include "stapes.env.common" $root }}
{{- if $component.mountsCache }}
STAPES_CACHE_DIR: /models/stapes
HF_HOME: /models/huggingface
{{- end }}
{{- if ne $component.name "vllm" }}
STAPES_MODEL: {{ $models.dictation | quote }}
STAPES_CONVERSATION_MODEL: {{ $models.conversation | quote }}
STAPES_MODEL_BY_LANGUAGE: {{ include "stapes.joinPairs" $models.dictationByLanguage | quote }}
STAPES_CONVERSATION_MODEL_BY_LANGUAGE: {{ include "stapes.joinPairs" $models.conversationByLanguage | quote }}
STAPES_SECOND_OPINION: {{ $models.secondOpinion | quote }}
STAPES_THREADS: {resourceFieldRef: {resource: requests.cpu}} # the default would be the node's core count
{{- end }}
{{- if eq $component.name "triton" }}
STAPES_DEVICE: {{ ternary "cuda" "cpu" (gt (int $component.settings.gpus) 0) }}
{{- end }}
{{- end -}}

{{- define "stapes.env.service" -}}
{{- $root := first . }}{{ $component := last . }}{{ $values := $root.Values -}}
{{- $components := include "stapes.components" $root | fromYaml -}}
STAPES_MESH_TLS_DIR: /tls/mesh
STAPES_DRAIN_SECONDS: {{ $values.drainSeconds | toJson }}
STAPES_MAX_STREAMS: {{ $component.settings.maxStreams | toJson }}
STAPES_LLM_URL: {{ include "stapes.llmUrl" $root | quote }}
OTEL_EXPORTER_OTLP_ENDPOINT: {{ $values.monitoring.otlpEndpoint | quote }}
{{- range $component.discovers }}
STAPES_{{ upper . }}_ADDRESS: kubernetes:///{{ include "stapes.name" $root }}-{{ . }}:{{ (get $components .).ports.grpc }}
{{- end }}
{{- if and (has "triton" $component.calls) $values.triton.gpus }}
STAPES_MODEL_CALLS: 32 # enough concurrent requests to fill a batch
{{- end }}
{{- if has $component.name (list "recognizer" "corrector") }}
STAPES_LANGUAGE_MODEL: {{ $values.models.languageModel | quote }}
{{- end }}
{{- if has "llm" $component.egress }}
STAPES_LLM_MODEL: {{ $values.llm.model | quote }}
{{- if or $values.vllm.enabled $values.llm.existingSecret }}
STAPES_LLM_KEY: {{- include "stapes.llmKey" $root | nindent 2 }}
{{- end }}
{{- end }}
{{- if has "database" $component.egress }}
{{ include "stapes.env.store" $root }}
{{- end }}
{{- if eq $component.name "gateway" }}
{{ include "stapes.env.access" $root }}
{{- end }}
{{- end -}}

{{- define "stapes.env.store" -}}
{{ include "stapes.env.database" . }}
STAPES_RETENTION_DAYS: {{ .Values.retentionDays | default "" | toJson }}
{{- with .Values.audio }}
STAPES_AUDIO_URL: {{ .url | quote }}
STAPES_AUDIO_ENCRYPTION: {{ .encryption | quote }}
STAPES_AUDIO_KMS_KEY: {{ .kmsKey | quote }}
AWS_ENDPOINT_URL: {{ .endpoint | quote }}
AWS_ALLOW_HTTP: {{ .allowHttp }}
AWS_REGION: {{ .region | quote }}
{{- with $secret := .existingSecret }}
{{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
{{ . }}: {secretKeyRef: {name: {{ $secret | quote }}, key: {{ . }}}}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "stapes.env.access" -}}
{{- with .Values.access -}}
STAPES_TLS_DIR: /tls/gateway
STAPES_KEYS_FILE: {{ ternary "/access/keys" "" .apiKeys.enabled }}
STAPES_OIDC_ISSUER: {{ .oidc.issuer | quote }}
STAPES_OIDC_AUDIENCE: {{ .oidc.audience | quote }}
STAPES_OIDC_TENANT_CLAIM: {{ .oidc.tenantClaim | quote }}
STAPES_OIDC_TENANT: {{ .oidc.tenant | quote }}
STAPES_OIDC_SCOPE_CLAIM: {{ .oidc.scopeClaim | quote }}
STAPES_TENANT_STREAMS: {{ .quotas.streams | default "" | toJson }}
STAPES_TENANT_CALLS_PER_MINUTE: {{ .quotas.callsPerMinute | default "" | toJson }}
STAPES_TENANT_QUOTAS: {{ with .quotas.exceptions }}{{ toJson . | quote }}{{ end }}
STAPES_HTTP_ORIGINS: {{ join "," .origins | quote }}
{{- end -}}
{{- end -}}
