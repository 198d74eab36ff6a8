{{/* Returns a map of PromQL queries to per-replica targets. Arguments: the root context and a component. */}}
{{- define "stapes.scalingQueries" -}}
{{- $root := first . }}{{ $name := (last .).name }}{{ $settings := (last .).settings -}}
{{- $job := printf "job=%q" (include "stapes.job" $root) -}}
{{- $selector := printf "%s, component=%q" $job $name -}}
{{- if eq $name "triton" }}
{{- /* Queue time per second equals the mean queue length (Little's law), which a gauge only samples. */}}
sum(rate(nv_inference_queue_duration_us{ {{- $selector -}} }[2m])) / 1e6: {{ $settings.targetWaiting }}
sum(stapes_active_streams{ {{- $job }}, component="recognizer"}): {{ $settings.targetStreams }}
{{- else if eq $name "vllm" }}
sum(avg_over_time(vllm:num_requests_waiting{ {{- $selector -}} }[2m])): {{ $settings.targetWaiting }}
sum(avg_over_time(vllm:num_requests_running{ {{- $selector -}} }[2m])): {{ $settings.targetRunning }}
{{- else if eq $name "worker" }}
max(stapes_queue_depth{ {{- $selector }}, queue="jobs"}) + sum(stapes_active_streams{ {{- $selector -}} }): {{ $settings.targetJobs }}
{{- else }}
sum(stapes_active_streams{ {{- $selector -}} }): {{ divf (mul $settings.maxStreams $root.Values.autoscaling.targetStreamsPercent) 100 }}
{{- end }}
{{- end -}}

{{- $autoscaling := .Values.autoscaling }}
{{- /* Removing a pod fails over its streams, so scale down by one pod at a time. */}}
{{- $behavior := dict "scaleDown" (dict
  "stabilizationWindowSeconds" $autoscaling.scaleDownSeconds
  "policies" (list (dict "type" "Pods" "value" 1 "periodSeconds" 120))) }}
{{- range $name, $component := include "stapes.components" . | fromYaml }}
{{- if $component.isAutoscaled }}
---
{{- if $autoscaling.keda.enabled }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "stapes.metadata" (list $ $name) | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "stapes.name" $ }}-{{ $name }}}
  minReplicaCount: {{ $component.settings.minReplicas }}
  maxReplicaCount: {{ $component.settings.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig: {behavior: {{ toJson $behavior }}}
  triggers:
    {{- range $query, $target := include "stapes.scalingQueries" (list $ $component) | fromYaml }}
    - type: prometheus
      metadata:
        serverAddress: {{ $autoscaling.keda.prometheusUrl | quote }}
        query: {{ $query | quote }}
        threshold: {{ $target | quote }}
        ignoreNullValues: "false" # missing metrics must not read as zero load
        {{- with $autoscaling.keda.authModes }}
        authModes: {{ . | quote }}
        {{- end }}
      {{- with $autoscaling.keda.triggerAuthentication }}
      authenticationRef: {name: {{ . | quote }}}
      {{- end }}
    {{- end }}
{{- else }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "stapes.metadata" (list $ $name) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "stapes.name" $ }}-{{ $name }}}
  minReplicas: {{ $component.settings.minReplicas }}
  maxReplicas: {{ $component.settings.maxReplicas }}
  behavior: {{ toJson $behavior }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $autoscaling.targetCpuPercent }}}
{{- end }}
{{- end }}
{{- end }}
