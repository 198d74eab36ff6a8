# A site with GPUs, cert-manager, KEDA, the Prometheus Operator and an nginx ingress controller.
image:
  repository: registry.example.org/stapes
database:
  existingSecret: stapes-database
audio:
  url: s3://stapes/audio
  endpoint: https://s3.example.org
  region: us-east-1
  existingSecret: stapes-s3
  encryption: AES256
models:
  prepare: [ctc, tdt, whisper, speaker]
  existingClaim: stapes-models # ReadWriteMany, so that a new GPU pod downloads nothing

triton: {enabled: true}
vllm: {enabled: true}
# With Triton, these components load no weights.
recognizer:
  maxStreams: 48
  resources: {requests: {cpu: 2, memory: 1Gi}, limits: {memory: 3Gi}}
corrector:
  resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 2Gi}}

access:
  oidc: {issuer: https://login.example.org, audience: stapes}
tls:
  certManager: true
ingress:
  className: nginx
  tlsSecret: stapes-public-tls
  http:
    host: stapes.example.org
    annotations:
      nginx.ingress.kubernetes.io/backend-protocol: HTTPS
      nginx.ingress.kubernetes.io/proxy-body-size: 2g
      nginx.ingress.kubernetes.io/proxy-request-buffering: "off" # buffering would write audio to disk
      nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
  grpc:
    host: grpc.stapes.example.org
    annotations:
      nginx.ingress.kubernetes.io/backend-protocol: GRPCS
      nginx.ingress.kubernetes.io/proxy-body-size: "0"
      nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
      nginx.ingress.kubernetes.io/proxy-send-timeout: "3600"
networkPolicy:
  clients:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress-nginx}}

autoscaling:
  keda: {enabled: true, prometheusUrl: "http://prometheus-operated.monitoring:9090"}
monitoring:
  podMonitor: true
  prometheusRule: true
  dashboard: true
  labels: {release: prometheus}
  otlpEndpoint: http://collector.monitoring:4317
