{{/* Renders the fields common to all pod specs. Arguments: the root context, and settings shaped like `pods`. */}}
{{- define "stapes.pod" -}}
{{- $root := first . }}{{ $settings := last . -}}
enableServiceLinks: false # their STAPES_* variables would collide with settings
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  fsGroupChangePolicy: OnRootMismatch
  {{- with $settings.user }}{{ toYaml . | nindent 2 }}{{ end }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- $placement := pick $settings "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $settings.gpus }}
{{- $_ := set $placement "tolerations" (concat $settings.tolerations $root.Values.gpu.tolerations) }}
{{- $_ := set $placement "runtimeClassName" $root.Values.gpu.runtimeClassName }}
{{- end }}
{{- range $field, $value := $placement }}
{{- with $value }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "stapes.container" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* Returns each volume's `source` and mount `path`, by name. Arguments: the root context and a component. */}}
{{- define "stapes.volumes" -}}
{{- $root := first . }}{{ $component := last . }}{{ $values := $root.Values -}}
tmp: {path: /tmp, source: {emptyDir: {}}}
mesh-tls:
  path: /tls/mesh
  source: {secret: {secretName: {{ include "stapes.tlsSecret" (list $root "mesh") }}, defaultMode: 0440}}
{{- if $component.mountsCache }}
models:
  path: /models
  {{- with $values.models.existingClaim }}
  readOnly: {{ $values.models.offline }}
  source: {persistentVolumeClaim: {claimName: {{ . | quote }}, readOnly: {{ $values.models.offline }}}}
  {{- else }}
  source: {emptyDir: {}}
  {{- end }}
{{- end }}
{{- if not $component.isStapesService }}
shared-memory: {path: /dev/shm, source: {emptyDir: {medium: Memory}}} # the default 64 MB is too small
{{- end }}
{{- if eq $component.name "gateway" }}
gateway-tls:
  path: /tls/gateway
  source: {secret: {secretName: {{ include "stapes.tlsSecret" (list $root "gateway") }}, defaultMode: 0440}}
{{- if $values.access.apiKeys.enabled }}
keys:
  path: /access
  source:
    secret:
      secretName: {{ $values.access.apiKeys.existingSecret | default (printf "%s-api-key" (include "stapes.name" $root)) }}
      items: [{key: keys, path: keys}] # only the hashes, not the key
      defaultMode: 0440
{{- end }}
{{- end }}
{{- end -}}

{{/* Renders `volumeMounts`. Arguments: the result of `stapes.volumes`, and the user's extra mounts. */}}
{{- define "stapes.mounts" -}}
{{- range $name, $volume := first . }}
- {name: {{ $name }}, mountPath: {{ $volume.path }}, readOnly: {{ or $volume.readOnly (hasKey $volume.source "secret") }}}
{{- end }}
{{- range last . }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{/* Renders `volumes`. Arguments: the result of `stapes.volumes`, and the user's extra volumes. */}}
{{- define "stapes.volumeSources" -}}
{{- range $name, $volume := first . }}
- {{ merge (dict "name" $name) $volume.source | toJson }}
{{- end }}
{{- range last . }}
- {{ toJson . }}
{{- end }}
{{- end -}}
