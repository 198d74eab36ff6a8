{{/*
Returns the enabled components by name, as YAML for the other templates. Fields:
  ports           by name; `monitor` is for Prometheus and the others for its callers
  calls           the components that it calls
  discovers       those of `calls` that it resolves through EndpointSlices
  egress          keys of networkPolicy.destinations
  mountsCache     whether it mounts the model cache
  fetchesModels   whether it runs acoustic models, which an init container then fetches
  isStapesService false for Triton and vLLM
  isAutoscaled    whether an autoscaler sets its replica count
  settings        its values, merged over those of `pods`
*/}}
{{- define "stapes.components" -}}
{{- $values := .Values -}}
{{- $triton := $values.triton.enabled -}}
{{- $llm := include "stapes.llmUrl" . -}}
{{- $grpc := dict "grpc" 50051 "monitor" 9464 -}}
{{- $stages := list "recognizer" "diarizer" "formatter" "corrector" "notes" -}}
{{- $store := list "database" "audio" -}}
{{- $hub := ternary list (list "modelHub") $triton -}}

{{- $table := dict
  "gateway" (dict "ports" (merge (dict "http" 8443) $grpc) "calls" $stages "egress" (append $store "oidc") "mountsCache" true)
  "worker" (dict "ports" (pick $grpc "monitor") "calls" $stages "egress" $store)
  "recognizer" (dict "ports" $grpc "calls" (list "triton") "egress" $hub "mountsCache" true "fetchesModels" (not $triton))
  "diarizer" (dict "ports" $grpc "calls" (list "triton") "egress" $hub "mountsCache" (not $triton))
  "formatter" (dict "ports" $grpc)
  "notes" (dict "ports" $grpc "calls" (list "vllm") "egress" (list "llm") "mountsCache" true)
-}}
{{- if or $llm $values.models.secondOpinion -}}
{{- $_ := set $table "corrector" (dict "ports" $grpc "calls" (list "triton" "vllm") "egress" (append $hub "llm") "mountsCache" true "fetchesModels" (not $triton)) -}}
{{- end -}}
{{- if $triton -}}
{{- $_ := set $table "triton" (dict "ports" (dict "grpc" 8001 "monitor" 8002) "egress" (list "modelHub") "mountsCache" true "fetchesModels" true) -}}
{{- end -}}
{{- if $values.vllm.enabled -}}
{{- $_ := set $table "vllm" (dict "ports" (dict "https" 8000) "egress" (list "modelHub") "mountsCache" true) -}}
{{- end -}}

{{- range $name, $component := $table -}}
  {{- $calls := list -}}
  {{- range $component.calls }}{{ if hasKey $table . }}{{ $calls = append $calls . }}{{ end }}{{ end -}}
  {{- $discovers := without $calls "vllm" -}}
  {{- $egress := append ($component.egress | default list) "dns" -}}
  {{- if $discovers }}{{ $egress = append $egress "kubernetesApi" }}{{ end -}}
  {{- if ne $name "vllm" }}{{ $egress = append $egress "traces" }}{{ end -}}
  {{- $isStapesService := not (has $name (list "triton" "vllm")) -}}
  {{- $settings := mergeOverwrite (deepCopy $values.pods) (get $values $name) -}}
  {{- $isAutoscaled := and (gt (int $settings.maxReplicas) (int $settings.minReplicas)) (or $values.autoscaling.keda.enabled (not $settings.gpus)) -}}
  {{- $_ := set $table $name (mergeOverwrite (deepCopy $component) (dict
    "name" $name "calls" $calls "discovers" $discovers "egress" $egress "isStapesService" $isStapesService "isAutoscaled" $isAutoscaled "settings" $settings)) -}}
{{- end -}}
{{- toYaml $table -}}
{{- end -}}
