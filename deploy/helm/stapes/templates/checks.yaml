{{- /* Validation that values.schema.json cannot express clearly. Reports all errors together. */}}
{{- $values := .Values }}
{{- $oidc := $values.access.oidc }}
{{- $gateway := $values.tls.gateway }}
{{- $checks := dict
  "set image.repository to where you pushed the image from deploy/Dockerfile"
    (not $values.image.repository)
  "set database.existingSecret to a Secret that holds PostgreSQL's URL"
    (not $values.database.existingSecret)
  "set audio.url to s3://BUCKET/PREFIX"
    (not $values.audio.url)
  "audio.endpoint would carry audio without TLS: use https, or set audio.allowHttp"
    (and (hasPrefix "http://" $values.audio.endpoint) (not $values.audio.allowHttp))
  "callers must authenticate: set access.apiKeys.enabled or access.oidc.issuer"
    (not (or $values.access.apiKeys.enabled $oidc.issuer))
  "set both access.oidc.issuer and access.oidc.audience, or neither"
    (ne (empty $oidc.issuer) (empty $oidc.audience))
  "models.offline needs models.existingClaim, a volume that holds the models"
    (and $values.models.offline (not $values.models.existingClaim))
  "set vllm.enabled or llm.url, not both"
    (and $values.vllm.enabled $values.llm.url)
  "autoscaling.keda.enabled needs autoscaling.keda.prometheusUrl"
    (and $values.autoscaling.keda.enabled (not $values.autoscaling.keda.prometheusUrl))
  "tls.gateway.issuerRef needs tls.certManager, and a name in tls.gateway.hosts or an Ingress"
    (and $gateway.issuerRef (not (and $values.tls.certManager (or $gateway.hosts $values.ingress.http.host $values.ingress.grpc.host))))
  "ingress.http.host and ingress.grpc.host must differ"
    (and $values.ingress.http.host (eq $values.ingress.http.host $values.ingress.grpc.host))
  "service.type lets clients in from outside: add their ipBlock to networkPolicy.clients"
    (and $values.networkPolicy.enabled (ne $values.service.type "ClusterIP") (not (toJson $values.networkPolicy.clients | contains "ipBlock")))
}}
{{- range $name, $component := include "stapes.components" . | fromYaml }}
{{- $_ := set $checks (printf "%s.maxReplicas is below %s.minReplicas" $name $name) (lt (int $component.settings.maxReplicas) (int $component.settings.minReplicas)) }}
{{- end }}
{{- $errors := list }}
{{- range $message, $failed := $checks }}
{{- if $failed }}{{ $errors = append $errors $message }}{{ end }}
{{- end }}
{{- with $errors }}{{ fail (printf "\n- %s" (join "\n- " .)) }}{{ end }}
