# One host with one GPU: Stapes in one process, Triton, and vLLM with `--profile llm`.
# docs/operations/deployment.md shows how to create the certificate and the first key.
name: stapes

x-environment: &environment
  HOME: /tmp
  USER: stapes
  HF_HOME: /models/huggingface
  HF_HUB_OFFLINE: ${HF_HUB_OFFLINE:-0}
  HF_HUB_DISABLE_TELEMETRY: 1
  DO_NOT_TRACK: 1

x-hardened: &hardened
  user: 10001:10001
  read_only: true
  tmpfs: ["/tmp:exec"] # GPU kernels are compiled there
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-gpu: &gpu
  <<: *hardened
  network_mode: service:network
  shm_size: 1g
  volumes: ["models:/models"]
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

services:
  # All services share this network namespace, as in a pod, so Triton and vLLM need no certificate.
  network:
    <<: *hardened
    build: &build {context: .., dockerfile: deploy/Dockerfile, target: stapes}
    entrypoint: [sleep, infinity]
    init: true
    volumes: ["models:/models"] # the first container to mount a volume sets its owner
    ports: ["50051:50051", "8443:8443", "127.0.0.1:9464:9464", "127.0.0.1:8002:8002"]

  stapes:
    <<: *hardened
    build: *build
    network_mode: service:network
    command: [serve, all, --listen=0.0.0.0:50051, --http=0.0.0.0:8443, --monitor=0.0.0.0:9464]
    environment:
      <<: *environment
      STAPES_TLS_DIR: /tls
      STAPES_KEYS_FILE: /data/keys
      STAPES_TRITON_ADDRESS: 127.0.0.1:8001
      STAPES_MODEL_CALLS: 32
      STAPES_MAX_STREAMS: 64
      STAPES_DRAIN_SECONDS: 60
      STAPES_LLM_URL: ${STAPES_LLM_URL:-}
    volumes:
      - models:/models
      - data:/data
      - ${STAPES_TLS_DIR:?set it to the directory that contains tls.crt and tls.key}:/tls:ro
    stop_grace_period: 80s
    depends_on:
      triton: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, &probe "import sys, urllib.request as u; u.urlopen(sys.argv[1])", "http://127.0.0.1:9464/readyz"]
      start_period: 5m

  fetch:
    <<: *hardened
    restart: "no"
    build: &triton {<<: *build, target: triton}
    command: [models, fetch, ctc, tdt, whisper, speaker]
    environment: {<<: *environment, STAPES_DEVICE: cuda}
    volumes: ["models:/models"]

  triton:
    <<: *gpu
    build: *triton
    command: [models, serve, ctc, tdt, whisper, speaker, --metrics=0.0.0.0:8002]
    environment: {<<: *environment, STAPES_DEVICE: cuda}
    depends_on:
      fetch: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, *probe, "http://127.0.0.1:8000/v2/health/ready"]
      start_period: 10m

  vllm:
    <<: *gpu
    profiles: [llm]
    image: vllm/vllm-openai:v0.32.0
    entrypoint: [python3, -m, vllm.entrypoints.openai.api_server]
    command:
      - --model=Qwen/Qwen3-4B-Instruct-2507
      - --max-model-len=8192
      - --gpu-memory-utilization=0.55 # the remainder is for Triton
      - --host=127.0.0.1
      - --port=8100
      - --no-enable-log-requests
      - --disable-uvicorn-access-log
    environment: {<<: *environment, VLLM_NO_USAGE_STATS: 1, VLLM_HOST_IP: 127.0.0.1}
    depends_on:
      triton: {condition: service_healthy}

volumes:
  models:
  data:
