{{- /*
The mesh and the gateway have separate CAs. A mesh certificate bypasses the gateway's
authentication, so the mesh CA signs nothing else.
*/}}
{{- $name := include "stapes.name" . }}
{{- $service := printf "%s-gateway" $name }}
{{- $hosts := concat .Values.tls.gateway.hosts (list .Values.ingress.http.host .Values.ingress.grpc.host) }}
{{- if not .Values.tls.gateway.issuerRef }}{{/* a public issuer would reject cluster-internal names */}}
{{- $qualified := printf "%s.%s" $service .Release.Namespace }}
{{- $hosts = concat $hosts (list $service $qualified (printf "%s.svc" $qualified) (printf "%s.svc.cluster.local" $qualified) "localhost" "127.0.0.1") }}
{{- end }}
{{- /* Apple's systems reject server certificates valid for more than 825 days. */}}
{{- $specs := dict
  "gateway" (dict "hosts" (compact $hosts | uniq) "days" 820)
  "mesh" (dict "hosts" (list "stapes-mesh" (printf "%s-vllm" $name)) "days" 3650)
}}
{{- $caDays := 7300 }}

{{- range $scope, $spec := $specs }}
{{- $values := get $.Values.tls $scope }}
{{- if not $values.existingSecret }}
{{- $caSuffix := printf "%s-ca" $scope }}
{{- $leafSuffix := printf "%s-tls" $scope }}
{{- $names := list }}{{ $addresses := list }}
{{- range $spec.hosts }}
{{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end }}
{{- end }}

{{- if $.Values.tls.certManager }}
{{- if not $values.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "stapes.metadata" (list $ (printf "%s-root" $scope)) | nindent 2 }}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "stapes.metadata" (list $ $caSuffix) | nindent 2 }}
spec:
  secretName: {{ $name }}-{{ $caSuffix }}
  isCA: true
  commonName: {{ $name }}-{{ $caSuffix }}
  duration: {{ mul 24 $caDays }}h
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-{{ $scope }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "stapes.metadata" (list $ $caSuffix) | nindent 2 }}
spec: {ca: {secretName: {{ $name }}-{{ $caSuffix }}}}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "stapes.metadata" (list $ $leafSuffix) | nindent 2 }}
spec:
  secretName: {{ $name }}-{{ $leafSuffix }}
  dnsNames: {{ toJson $names }}
  ipAddresses: {{ toJson $addresses }}
  issuerRef: {{ $values.issuerRef | default (dict "name" (printf "%s-%s" $name $caSuffix)) | toJson }}
  {{- if eq $scope "mesh" }}
  usages: [digital signature, key encipherment, server auth, client auth]
  {{- /* vLLM loads the certificate only at start-up, so renew it two years before it expires. */}}
  duration: 26280h
  renewBefore: 17520h
  {{- end }}

{{- else }}
{{- $existingCa := (lookup "v1" "Secret" $.Release.Namespace (printf "%s-%s" $name $caSuffix)).data }}
{{- $ca := dict }}
{{- if $existingCa }}
{{- $ca = buildCustomCert (get $existingCa "tls.crt") (get $existingCa "tls.key") }}
{{- else }}
{{- $ca = genCA (printf "%s-%s" $name $caSuffix) $caDays }}
{{- end }}
{{- /* Reuse the existing certificate unless its hosts changed or it expires within a year. */}}
{{- $existingSecret := lookup "v1" "Secret" $.Release.Namespace (printf "%s-%s" $name $leafSuffix) }}
{{- $annotations := dig "metadata" "annotations" dict $existingSecret }}
{{- $data := $existingSecret.data }}
{{- $expires := get $annotations "stapes/expires" }}
{{- if not (and $existingCa (eq (get $annotations "stapes/hosts") (join "," $spec.hosts)) (gt $expires (now | dateModify "8760h" | date "2006-01-02"))) }}
{{- $certificate := genSignedCert (printf "stapes-%s" $scope) $addresses $names $spec.days $ca }}
{{- $data = dict "tls.crt" (b64enc $certificate.Cert) "tls.key" (b64enc $certificate.Key) "ca.crt" (b64enc $ca.Cert) }}
{{- $expires = now | dateModify (printf "%dh" (mul 24 $spec.days)) | date "2006-01-02" }}
{{- end }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {{- include "stapes.metadata" (list $ $caSuffix) | nindent 2 }}
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "stapes.metadata" (list $ $leafSuffix) | nindent 2 }}
  annotations:
    stapes/hosts: {{ join "," $spec.hosts | quote }}
    stapes/expires: {{ $expires | quote }}
data: {{ toJson $data }}
{{- end }}
{{- end }}
{{- end }}
