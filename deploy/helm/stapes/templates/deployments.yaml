{{- $preStopSeconds := 5 }}{{/* lets callers see the endpoint removed before the pod gets SIGTERM */}}
{{- range $name, $component := include "stapes.components" . | fromYaml }}
{{- $settings := $component.settings }}
{{- $program := include (printf "stapes.program.%s" (ternary "service" $name $component.isStapesService)) (list $ $component) | fromYaml }}
{{- $modelEnv := include "stapes.env.models" (list $ $component) | fromYaml }}
{{- $volumes := include "stapes.volumes" (list $ $component) | fromYaml }}
{{- $resources := deepCopy $settings.resources }}
{{- with $settings.gpus }}{{ $_ := merge $resources (dict "limits" (dict $.Values.gpu.resource .)) }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "stapes.metadata" (list $ $name) | nindent 2 }}
spec:
  {{- if not $component.isAutoscaled }}
  replicas: {{ $settings.minReplicas }}
  {{- end }}
  progressDeadlineSeconds: 1800
  strategy: {type: RollingUpdate, rollingUpdate: {{ toJson $settings.rollingUpdate }}}
  selector:
    matchLabels: {{- include "stapes.selector" (list $ $name) | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "stapes.labels" (list $ $name) | fromYaml) $settings.labels | toJson }}
      annotations: {{ toJson $settings.annotations }}
    spec:
      {{- include "stapes.pod" (list $ $settings) | nindent 6 }}
      serviceAccountName: {{ include "stapes.name" $ }}-{{ $name }}
      terminationGracePeriodSeconds: {{ add $preStopSeconds $program.shutdownSeconds }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "stapes.selector" (list $ $name) | nindent 14 }}
        {{- end }}
      {{- if $component.fetchesModels }}
      initContainers:
        - name: fetch # with a read-only cache, only verifies that the models are present
          image: {{ $program.image | quote }}
          command: {{ concat (list "stapes" "models" "fetch") $.Values.models.prepare | toJson }}
          {{- include "stapes.container" $ | nindent 10 }}
          env: {{- include "stapes.env" (mergeOverwrite (deepCopy $modelEnv) $settings.env) | indent 12 }}
          resources: {{ toJson $resources }}
          volumeMounts: {{- include "stapes.mounts" (list (pick $volumes "tmp" "models") $settings.volumeMounts) | indent 12 }}
      {{- end }}
      containers:
        - name: {{ $name }}
          image: {{ $program.image | quote }}
          command: {{ concat $program.command ($settings.extraArgs | default list) | toJson }}
          {{- include "stapes.container" $ | nindent 10 }}
          env: {{- include "stapes.env" (mergeOverwrite $modelEnv $program.env $settings.env) | indent 12 }}
          resources: {{ toJson $resources }}
          volumeMounts: {{- include "stapes.mounts" (list $volumes $settings.volumeMounts) | indent 12 }}
          ports:
            {{- range $port, $number := $component.ports }}
            - {name: {{ $port }}, containerPort: {{ $number }}}
            {{- end }}
          {{- /* Allows 30 minutes for start-up, which may include model downloads. */}}
          startupProbe: {{ merge (dict "periodSeconds" 2 "timeoutSeconds" 15 "failureThreshold" 900) $program.liveness | toJson }}
          livenessProbe: {{ mergeOverwrite (dict "periodSeconds" 20 "timeoutSeconds" 15 "failureThreshold" 3) $program.liveness | toJson }}
          readinessProbe: {{ merge (dict "periodSeconds" 3 "timeoutSeconds" 3 "failureThreshold" 3) $program.readiness | toJson }}
          lifecycle: {preStop: {sleep: {seconds: {{ $preStopSeconds }}}}}
      volumes: {{- include "stapes.volumeSources" (list $volumes $settings.volumes) | indent 8 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "stapes.metadata" (list $ $name) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "stapes.selector" (list $ $name) | nindent 6 }}
{{- end }}
