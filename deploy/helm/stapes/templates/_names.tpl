{{/* Returns the name prefix: at most 40 characters, so that a suffixed Service name fits in 63. */}}
{{- define "stapes.name" -}}
{{- $name := contains "stapes" .Release.Name | ternary .Release.Name (printf "%s-stapes" .Release.Name) -}}
{{- if gt (len $name) 40 -}}
{{- $name = printf "%s-%s" (trunc 33 $name) (sha256sum $name | trunc 6) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* Arguments: the root context and, optionally, a component name. Without one it selects the whole release. */}}
{{- define "stapes.selector" -}}
app.kubernetes.io/name: stapes
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- range rest . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end -}}

{{- define "stapes.labels" -}}
{{ include "stapes.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{/* The name and labels of an object that belongs to one component. */}}
{{- define "stapes.metadata" -}}
name: {{ include "stapes.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "stapes.labels" . | nindent 2 }}
{{- end -}}

{{/* The `job` label of this release's metrics. */}}
{{- define "stapes.job" -}}
{{ .Values.monitoring.job | default (printf "%s/%s" .Release.Namespace (include "stapes.name" .)) }}
{{- end -}}

{{- define "stapes.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}

{{/* Returns the TLS Secret's name. Arguments: the root context, and "gateway" or "mesh". */}}
{{- define "stapes.tlsSecret" -}}
{{- $root := first . -}}
{{ (get $root.Values.tls (last .)).existingSecret | default (printf "%s-%s-tls" (include "stapes.name" $root) (last .)) }}
{{- end -}}

{{- define "stapes.llmUrl" -}}
{{- if .Values.vllm.enabled -}}
https://{{ include "stapes.name" . }}-vllm:8000/v1
{{- else -}}
{{ .Values.llm.url }}
{{- end -}}
{{- end -}}

{{- define "stapes.llmKey" -}}
secretKeyRef:
  name: {{ .Values.llm.existingSecret | default (printf "%s-vllm" (include "stapes.name" .)) }}
  key: key
{{- end -}}
