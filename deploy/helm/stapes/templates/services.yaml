{{- range $name, $component := omit (include "stapes.components" . | fromYaml) "worker" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "stapes.metadata" (list $ $name) | nindent 2 }}
  {{- if eq $name "gateway" }}
  annotations: {{ toJson $.Values.service.annotations }}
  {{- end }}
spec:
  selector: {{- include "stapes.selector" (list $ $name) | nindent 4 }}
  {{- if eq $name "gateway" }}
  type: {{ $.Values.service.type }}
  ports:
    - {name: grpc, port: {{ $.Values.service.grpcPort }}, targetPort: grpc}
    - {name: https, port: {{ $.Values.service.httpPort }}, targetPort: http}
  {{- else }}
  {{- if ne $name "vllm" }}
  clusterIP: None # headless: callers load-balance over the EndpointSlices
  {{- end }}
  ports:
    {{- range $port, $number := omit $component.ports "monitor" }}
    - {name: {{ $port }}, port: {{ $number }}}
    {{- end }}
  {{- end }}
{{- end }}
