{{/* Returns an existing Secret's `key`, or else a random one. Arguments: the root context and the name suffix. */}}
{{- define "stapes.getOrGenerateKey" -}}
{{- $root := first . -}}
{{- $existingSecret := lookup "v1" "Secret" $root.Release.Namespace (printf "%s-%s" (include "stapes.name" $root) (last .)) -}}
{{- dig "data" "key" "" $existingSecret | b64dec | default (randAlphaNum 48) -}}
{{- end -}}

{{- with .Values.access.apiKeys }}
{{- if and .enabled (not .existingSecret) }}
{{- $key := include "stapes.getOrGenerateKey" (list $ "api-key") }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "stapes.metadata" (list $ "api-key") | nindent 2 }}
data:
  key: {{ b64enc $key }}
  keys: {{ printf "helm %s %s sha256:%s\n" .tenant (join "," .scopes) (sha256sum $key) | b64enc }}
{{- end }}
{{- end }}
{{- if and .Values.vllm.enabled (not .Values.llm.existingSecret) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "stapes.metadata" (list . "vllm") | nindent 2 }}
data:
  key: {{ include "stapes.getOrGenerateKey" (list . "vllm") | b64enc }}
{{- end }}
