# Build from the repository's root. Neither image contains weights: they are in the model cache.
#
#   docker build -f deploy/Dockerfile --target stapes -t REPOSITORY:0.1.0 .
#   docker build -f deploy/Dockerfile --target triton -t REPOSITORY-triton:0.1.0 .

FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore \
    PYTHONUNBUFFERED=1 DO_NOT_TRACK=1 HF_HUB_DISABLE_TELEMETRY=1 ORT_DISABLE_TELEMETRY=1
WORKDIR /app
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY services services
RUN pip install --constraint requirements.lock '.[server]' \
    && useradd --uid 10001 --home-dir /tmp stapes \
    && install -d -o stapes -g stapes /models /data
ENV STAPES_CACHE_DIR=/models/stapes HF_HOME=/models/huggingface STAPES_DATA_DIR=/data/stapes
ENTRYPOINT ["stapes"]

# Triton and torch, for a GPU.
FROM base AS triton
COPY scripts/triton.sh scripts/
# Triton's workers link to expat. torch installs CUDA 13, and CTranslate2 loads CUDA 12's cuBLAS.
RUN apt-get update && apt-get install --yes --no-install-recommends libexpat1 \
    && rm -r /var/lib/apt/lists \
    && pip install --constraint requirements.lock '.[transformers]' nvidia-cublas-cu12 \
    && PYTHON=python scripts/triton.sh install /opt/triton
COPY triton_models triton_models
ENV PATH=/opt/triton/pytriton/tritonserver/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/lib/python3.11/site-packages/nvidia/cublas/lib \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001

# Every `stapes serve` role, with no torch.
FROM base AS stapes
COPY loadtests loadtests
USER 10001:10001
