{{/* Renders an egress rule for each destination in use. Arguments: the root context and keys of networkPolicy.destinations. */}}
{{- define "stapes.egress" -}}
{{- $values := (first .).Values -}}
{{- $urls := dict
  "audio" ($values.audio.endpoint | default "https://s3")
  "modelHub" (ternary "" "https://hub" $values.models.offline)
  "oidc" $values.access.oidc.issuer
  "llm" $values.llm.url
  "loadTest" $values.loadTest.url
  "traces" $values.monitoring.otlpEndpoint
-}}
{{- range $name := last . }}
{{- if or (not (hasKey $urls $name)) (get $urls $name) }}
{{- $destination := get $values.networkPolicy.destinations $name }}
{{- $url := urlParse (get $urls $name) }}
{{- $urlPort := regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default (eq $url.scheme "http" | ternary 80 443) }}
- ports: # {{ $name }}
    {{- range $destination.ports | default (list $urlPort) }}
    - {protocol: TCP, port: {{ . }}}
    {{- if eq $name "dns" }}
    - {protocol: UDP, port: {{ . }}}
    {{- end }}
    {{- end }}
  {{- with $destination.to }}
  to: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{- if .Values.networkPolicy.enabled }}
{{- $components := include "stapes.components" . | fromYaml }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "stapes.metadata" (list . "default-deny") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "stapes.selector" (list .) | nindent 6 }}
  policyTypes: [Ingress, Egress]
{{- range $name, $component := $components }}
{{- $callers := list }}
{{- range $components }}
{{- if has $name .calls }}
{{- $callers = append $callers (dict "podSelector" (dict "matchLabels" (include "stapes.selector" (list $ .name) | fromYaml))) }}
{{- end }}
{{- end }}
{{- if eq $name "gateway" }}{{ $callers = $.Values.networkPolicy.clients }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "stapes.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "stapes.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with an empty `from` would allow all sources, so it is omitted. */}}
  ingress:
    {{- with $callers }}
    - from: {{ toJson . }}
      ports:
        {{- range omit $component.ports "monitor" }}
        - {port: {{ . }}}
        {{- end }}
    {{- end }}
    {{- if eq $name "gateway" }}
    - from:
        - podSelector:
            matchLabels: {{- include "stapes.selector" (list $ "load-test") | nindent 14 }}
      ports: [{port: {{ $component.ports.grpc }}}]
    {{- end }}
    {{- with $.Values.networkPolicy.prometheus }}
    - from: {{ toJson . }}
      ports: [{port: {{ $component.ports.monitor | default $component.ports.https }}}]
    {{- end }}
  egress:
    {{- range $component.calls }}
    - to:
        - podSelector:
            matchLabels: {{- include "stapes.selector" (list $ .) | nindent 14 }}
      ports:
        {{- range omit (get $components .).ports "monitor" }}
        - {port: {{ . }}}
        {{- end }}
    {{- end }}
    {{- include "stapes.egress" (list $ $component.egress) | indent 4 }}
{{- end }}
{{- end }}
