{{- /* `helm test`: streams live dictations through the gateway. Omitted if there is no API key. */}}
{{- $name := include "stapes.name" . }}
{{- $settings := mergeOverwrite (deepCopy .Values.pods) .Values.loadTest }}
{{- $generatesKey := and .Values.access.apiKeys.enabled (not .Values.access.apiKeys.existingSecret) }}
{{- with $secret := $settings.existingSecret | default (ternary (printf "%s-api-key" $name) "" $generatesKey) }}
{{- $env := include "stapes.env.common" $ | fromYaml }}
{{- $_ := set $env "STAPES_API_KEY" (dict "secretKeyRef" (dict "name" $secret "key" "key")) }}
{{- $volumes := dict "tmp" (dict "path" "/tmp" "source" (dict "emptyDir" dict)) }}
{{- if not (or $settings.url $.Values.tls.gateway.existingSecret $.Values.tls.gateway.issuerRef) }}
{{- $_ := set $env "STAPES_CA_FILE" "/tls/ca.crt" }}
{{- $caSource := dict "secretName" (printf "%s-gateway-tls" $name) "items" (list (dict "key" "ca.crt" "path" "ca.crt")) }}
{{- $_ := set $volumes "authority" (dict "path" "/tls" "source" (dict "secret" $caSource)) }}
{{- end }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}-load-test
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ merge (include "stapes.labels" (list $ "load-test") | fromYaml) $settings.labels | toJson }}
  annotations: {{ merge (dict "helm.sh/hook" "test") $settings.annotations | toJson }}
spec:
  {{- include "stapes.pod" (list $ $settings) | nindent 2 }}
  restartPolicy: Never
  automountServiceAccountToken: false
  containers:
    - name: load-test
      image: {{ include "stapes.image" $ | quote }}
      workingDir: /app
      command:
        - python
        - -m
        - loadtests.load
        - {{ $settings.url | default (printf "https://%s-gateway:%v" $name $.Values.service.grpcPort) | quote }}
        - --streams={{ $settings.streams }}
        - --seconds={{ $settings.seconds }}
        - --target={{ $settings.targetSeconds }}
      {{- include "stapes.container" $ | nindent 6 }}
      env: {{- include "stapes.env" (mergeOverwrite $env $settings.env) | indent 8 }}
      resources: {{ toJson $settings.resources }}
      volumeMounts: {{- include "stapes.mounts" (list $volumes $settings.volumeMounts) | indent 8 }}
  volumes: {{- include "stapes.volumeSources" (list $volumes $settings.volumes) | indent 4 }}
{{- if $.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "stapes.metadata" (list $ "load-test") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "stapes.selector" (list $ "load-test") | nindent 6 }}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {{- include "stapes.selector" (list $ "gateway") | nindent 14 }}
      ports: [{port: {{ (include "stapes.components" $ | fromYaml).gateway.ports.grpc }}}]
    {{- include "stapes.egress" (list $ (list "dns" "loadTest")) | indent 4 }}
{{- end }}
{{- end }}
