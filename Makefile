PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock

.PHONY: run serve mesh setup test lint protos lock

run: .venv/.runtime ## Transcribe the bundled sample
	$(BIN)/stapes dictate services/stapes/audio/sample.flac

serve: .venv/.runtime ## The API and the console, in one process
	$(BIN)/stapes serve

mesh: .venv/.triton ## Each service in its own process, with Triton. VLLM=1 and WHISPER=1 add those
	$(BIN)/python -m scripts.run_mesh $(if $(VLLM),--vllm) $(if $(WHISPER),--whisper)

setup: .venv/.development ## Install everything, torch and the test tools included

test: setup
	$(BIN)/pytest -m "not servers and not vllm"

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint protos
	$(BIN)/buf format --diff --exit-code protos

protos: setup ## Regenerate the Python code of protos/
	PATH="$(CURDIR)/$(BIN):$$PATH" python -m grpc_tools.protoc -Iprotos $$(find protos -name '*.proto') \
		--python_out=services --grpc_python_out=services --mypy_out=services --mypy_grpc_out=services
	grep -L '^service ' protos/stapes/v1/*.proto | sed 's/^protos/services/; s/.proto$$//' | \
		xargs -I NAME rm NAME_pb2_grpc.py NAME_pb2_grpc.pyi

lock: setup ## Pin what pyproject.toml asks for, keeping the pins that still fit
	$(BIN)/uv pip compile --quiet --universal --all-extras --python-version 3.11 \
		--no-annotate --no-header --output-file requirements.lock pyproject.toml

.venv/.runtime: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.triton: .venv/.runtime
	$(INSTALL) --editable '.[triton]'
	touch $@

.venv/.development: .venv/.runtime
	$(INSTALL) --editable '.[dev]'
	touch $@
