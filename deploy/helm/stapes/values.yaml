# These defaults run on CPUs, with no LLM. examples/ has values for a CPU site, a GPU site and an
# air gap. Three values are required: image.repository, database.existingSecret and audio.url.

image:
  repository: "" # of the image built from deploy/Dockerfile
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # Secret names
database:
  existingSecret: "" # holds postgresql://USER:PASSWORD@HOST/NAME?sslmode=verify-full
  secretKey: uri

audio:
  url: "" # s3://BUCKET/PREFIX
  endpoint: "" # default: Amazon S3
  allowHttp: false
  region: ""
  existingSecret: "" # AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; default: the pod's IAM role
  encryption: "" # AES256 or aws:kms; default: the bucket's setting
  kmsKey: ""

retentionDays: 0 # 0 disables expiry of interactions
drainSeconds: 300 # time allowed for open streams to finish when a pod terminates

models:
  dictation: "" # a Hugging Face model id or a directory; default: the built-in choice
  conversation: ""
  dictationByLanguage: {} # such as de: /models/custom
  conversationByLanguage: {}
  secondOpinion: ""
  languageModel: "" # the path of a file from `stapes adapt lm`
  prepare: [] # for `stapes models fetch`; [ctc, tdt, whisper, speaker] covers every language
  existingClaim: "" # mounted at /models; default: each pod downloads into an emptyDir
  offline: false # the claim holds every model: mount it read-only and block egress to the hub

access:
  apiKeys:
    enabled: true
    existingSecret: "" # with `keys`, a file from `stapes keys`; default: generate one key
    tenant: default # of the generated key
    scopes: [transcribe, read, delete, admin]
  oidc:
    issuer: ""
    audience: ""
    tenantClaim: ""
    tenant: "" # one tenant for every JWT, instead of a claim
    scopeClaim: ""
  quotas: # per tenant and gateway replica; 0 means unlimited
    streams: 0
    callsPerMinute: 6000
    exceptions: {} # such as north: {streams: 4, calls_per_minute: 600}
  origins: [] # additional browser origins allowed to call the HTTP API

tls:
  certManager: false # cert-manager issues and renews the certificates, instead of the chart
  gateway:
    existingSecret: "" # tls.crt and tls.key
    hosts: [] # DNS names and IP addresses, in addition to those of the Service and Ingresses
    issuerRef: {} # with cert-manager; default: a self-signed CA for this release
  mesh:
    existingSecret: "" # tls.crt, tls.key and ca.crt

service: # the gateway's Service
  type: ClusterIP
  annotations: {}
  grpcPort: 50051
  httpPort: 443

ingress: # each is created if its host is set; the controller must use TLS to the gateway
  className: ""
  tlsSecret: "" # default: the gateway's certificate
  http: {host: "", annotations: {}}
  grpc: {host: "", annotations: {}}

networkPolicy:
  enabled: true
  clients: # peers allowed to connect to the gateway; default: any pod in the cluster
    - namespaceSelector: {}
  prometheus: # peers allowed to scrape metrics
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  # Egress is allowed only from the pods that need it. An empty `to` allows any address: narrow it.
  # An empty `ports` defaults to the port of the destination's configured URL.
  destinations:
    dns: {to: [], ports: [53]}
    kubernetesApi: {to: [], ports: [443, 6443]}
    database: {to: [], ports: [5432]}
    audio: {to: [], ports: []}
    modelHub: {to: [], ports: [443]}
    oidc: {to: [], ports: []}
    llm: {to: [], ports: []}
    traces: {to: [], ports: []}
    loadTest: {to: [], ports: []}

autoscaling: # between each component's minReplicas and maxReplicas
  keda:
    enabled: false # scale on streams and queues; without it, on CPU
    prometheusUrl: ""
    triggerAuthentication: "" # a TriggerAuthentication's name
    authModes: "" # such as bearer
  targetCpuPercent: 70
  targetStreamsPercent: 60 # of maxStreams
  scaleDownSeconds: 900 # stabilization window before scaling down

monitoring:
  podMonitor: false # needs the Prometheus Operator
  prometheusRule: false # needs the Prometheus Operator
  dashboard: false # a ConfigMap for Grafana's sidecar
  labels: {} # added to those three objects, for label selectors
  job: "" # the metrics' `job` label; default: NAMESPACE/NAME
  otlpEndpoint: "" # for traces, by gRPC: http://collector.monitoring:4317

pods: # defaults for every pod; a component can override any of them, and `image`
  annotations: {}
  labels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  serviceAccountAnnotations: {}
  env: {} # NAME: VALUE, or NAME: {secretKeyRef: ...}
  volumes: []
  volumeMounts: []
  user: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001} # null if the cluster assigns ids
  rollingUpdate: {maxSurge: 1, maxUnavailable: 0}

gateway:
  minReplicas: 2
  maxReplicas: 8
  maxStreams: 64
  resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 2Gi}}

recognizer:
  minReplicas: 2
  maxReplicas: 16
  maxStreams: 24
  resources: {requests: {cpu: 4, memory: 4Gi}, limits: {memory: 6Gi}}

diarizer:
  minReplicas: 2
  maxReplicas: 8
  maxStreams: 64
  resources: {requests: {cpu: 1, memory: 512Mi}, limits: {memory: 2Gi}}

formatter:
  minReplicas: 2
  maxReplicas: 4
  maxStreams: 256
  resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}

corrector: # runs only with an LLM or models.secondOpinion
  minReplicas: 2
  maxReplicas: 8
  maxStreams: 64
  resources: {requests: {cpu: 2, memory: 4Gi}, limits: {memory: 6Gi}}

notes:
  minReplicas: 1
  maxReplicas: 4
  maxStreams: 32
  resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 2Gi}}

worker:
  minReplicas: 1
  maxReplicas: 4
  targetJobs: 2 # queued or running jobs per replica; a replica runs one at a time
  resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 2Gi}}

triton:
  enabled: false # without it, recognizers, diarizers and correctors run the models themselves
  image: "" # default: image.repository with the suffix -triton, and the same tag
  gpus: 1 # or 0, to run on the CPU
  minReplicas: 2
  maxReplicas: 4
  targetWaiting: 2 # queued requests per replica
  targetStreams: 150
  resources: {requests: {cpu: 4, memory: 12Gi}, limits: {memory: 16Gi}}

vllm:
  enabled: false
  image: vllm/vllm-openai:v0.32.0
  model: Qwen/Qwen3-4B-Instruct-2507
  maxModelLength: 8192 # tokens
  gpus: 1
  minReplicas: 1
  maxReplicas: 2
  targetWaiting: 2 # queued requests per replica
  targetRunning: 16
  extraArgs: []
  resources: {requests: {cpu: 4, memory: 16Gi}, limits: {memory: 24Gi}}

llm: # an external OpenAI-compatible API, instead of vllm
  url: ""
  model: ""
  existingSecret: "" # with the API key in `key`; default with vllm: a generated key

loadTest: # `helm test`
  streams: 4
  seconds: 60 # of audio per stream
  targetSeconds: 1.5 # p95 latency from the end of speech to its final
  existingSecret: "" # with an API key in `key`; default: the generated key
  url: "" # https://HOST:PORT, if the gateway's certificate does not name its Service
  resources: {requests: {cpu: 1, memory: 512Mi}, limits: {memory: 2Gi}}

gpu: # applies to every pod that requests a GPU
  resource: nvidia.com/gpu
  runtimeClassName: ""
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
