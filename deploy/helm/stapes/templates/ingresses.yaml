{{- /* One Ingress per protocol, since controllers select the backend protocol by annotation. */}}
{{- range $protocol, $port := dict "http" "https" "grpc" "grpc" }}
{{- $ingress := get $.Values.ingress $protocol }}
{{- if $ingress.host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "stapes.name" $ }}-{{ $protocol }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "stapes.labels" (list $ "gateway") | nindent 4 }}
  annotations: {{ toJson $ingress.annotations }}
spec:
  {{- with $.Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls:
    - hosts: [{{ $ingress.host | quote }}]
      secretName: {{ $.Values.ingress.tlsSecret | default (include "stapes.tlsSecret" (list $ "gateway")) }}
  rules:
    - host: {{ $ingress.host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "stapes.name" $ }}-gateway, port: {name: {{ $port }}}}
{{- end }}
{{- end }}
