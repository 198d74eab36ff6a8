"""A client for an OpenAI-compatible API. Responses are validated, and never quoted in errors."""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from stapes.errors import InvalidInputError, UnavailableError
from stapes.runtime.settings import Settings
from stapes.runtime.tls import read_identity

MAX_RESPONSE_BYTES = 2_000_000
ResponseT = TypeVar("ResponseT", bound=BaseModel)
ChatMessage = dict[str, str]


class _RejectedError(UnavailableError):
    """The server is reachable, but does not support the request."""


class _Model(BaseModel):
    id: str
    max_model_len: int | None = None


class _ModelList(BaseModel):
    data: list[_Model] = Field(min_length=1)


class _Message(BaseModel):
    content: str


class _ChatChoice(BaseModel):
    message: _Message


class _ChatResponse(BaseModel):
    choices: list[_ChatChoice] = Field(min_length=1)


class _TokenLogprob(BaseModel):
    logprob: FiniteFloat


class _CompletionChoice(BaseModel):
    index: int
    prompt_logprobs: list[dict[str, _TokenLogprob] | None] | None = None


class _CompletionResponse(BaseModel):
    choices: list[_CompletionChoice]


class LlmClient:
    """Sends LLM requests, and raises UnavailableError on failure. Use within `enforce_timeout`."""

    def __init__(self, settings: Settings) -> None:
        self._model = settings.llm_model
        self._timeout_seconds = settings.llm_seconds
        headers = {"Accept-Encoding": "identity"}  # decompression could exceed the size limit
        if settings.llm_key:
            key = _validate_key(settings.llm_key.get_secret_value())
            headers["Authorization"] = f"Bearer {key}"
        ssl_context = ssl.create_default_context()
        if settings.mesh_tls_dir:  # the Helm chart's vLLM uses the mesh certificate
            ca_certificate = read_identity(settings.mesh_tls_dir).ca_certificate or b""
            ssl_context.load_verify_locations(cadata=ca_certificate.decode())
        self._http = httpx.AsyncClient(
            base_url=_parse_url(settings.llm_url or ""),
            headers=headers,
            timeout=None,
            # Transcripts go only to this URL: no proxies and no redirects.
            trust_env=False,
            follow_redirects=False,
            verify=ssl_context,
            # One connection per request balances load across replicas, and needs no cleanup.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )

    @asynccontextmanager
    async def enforce_timeout(self) -> AsyncIterator[None]:
        """Raises UnavailableError if the block takes longer than `STAPES_LLM_SECONDS` in total."""
        try:
            async with asyncio.timeout(self._timeout_seconds):
                yield
        except TimeoutError:
            message = f"The LLM did not answer within {self._timeout_seconds:g} s"
            raise UnavailableError(message) from None

    async def generate_json(
        self, messages: Sequence[ChatMessage], response_type: type[ResponseT], max_tokens: int
    ) -> ResponseT:
        schema = {"name": response_type.__name__, "schema": response_type.model_json_schema()}
        request: dict[str, Any] = {"messages": messages, "max_tokens": max_tokens}
        request["response_format"] = {"type": "json_schema", "json_schema": schema}
        response = await self._post_json("chat/completions", request, _ChatResponse)
        return _parse_response(response.choices[0].message.content, response_type)

    async def get_context_length(self) -> int | None:
        """Returns the model's `max_model_len` in tokens, or None if the server omits the field."""
        models = await self._list_models()
        return next((m.max_model_len for m in models if self._model in (None, m.id)), None)

    async def score_texts(self, texts: Sequence[str]) -> list[float] | None:
        """Returns each text's log probability, or None if the server lacks `prompt_logprobs`."""
        request = {"prompt": texts, "max_tokens": 1, "prompt_logprobs": 0}
        try:
            response = await self._post_json("completions", request, _CompletionResponse)
        except _RejectedError:
            return None
        tokens = {choice.index: choice.prompt_logprobs or [] for choice in response.choices}
        if not any(tokens.values()):
            return None
        if not all(tokens.get(index) for index in range(len(texts))):
            raise UnavailableError("The LLM did not score every text")
        # The first token's entry is null. In the others, the prompt's token comes first.
        return [
            sum(next(iter(entry.values())).logprob for entry in tokens[index] if entry)
            for index in range(len(texts))
        ]

    async def _list_models(self) -> list[_Model]:
        return _parse_response(await self._send_request("GET", "models"), _ModelList).data

    async def _post_json(
        self, path: str, request: Mapping[str, Any], response_type: type[ResponseT]
    ) -> ResponseT:
        if not self._model:
            self._model = (await self._list_models())[0].id
        body = json.dumps({"model": self._model, "temperature": 0, **request})
        return _parse_response(await self._send_request("POST", path, body), response_type)

    async def _send_request(self, method: str, path: str, body: str | None = None) -> bytes:
        headers = {"Content-Type": "application/json"}
        content = bytearray()
        try:
            async with self._http.stream(method, path, content=body, headers=headers) as response:
                if (status := response.status_code) != httpx.codes.OK:
                    error = _RejectedError if status in (400, 404, 405, 422) else UnavailableError
                    raise error(f"The LLM responded with HTTP status {status}")
                async for chunk in response.aiter_raw():
                    content += chunk
                    if len(content) > MAX_RESPONSE_BYTES:
                        raise UnavailableError("The LLM response is too long")
        except httpx.HTTPError:
            raise UnavailableError("The LLM cannot be reached") from None
        return bytes(content)


def build_message(role: str, **fields: object) -> ChatMessage:
    """Returns a chat message for `role` whose content is `fields` as JSON, with "<" escaped."""
    # Escaping "<" prevents the text from forming the model's control tokens.
    return {"role": role, "content": json.dumps(fields, ensure_ascii=False).replace("<", r"\u003c")}


def _parse_response(text: str | bytes, response_type: type[ResponseT]) -> ResponseT:
    try:
        return response_type.model_validate_json(text)
    except ValidationError:
        raise UnavailableError("The LLM response is not in the form of the schema") from None


def _parse_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url.strip())
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) >= 2**16:
        raise InvalidInputError("STAPES_LLM_URL: expected http://HOST:PORT/v1")
    return parsed


def _validate_key(key: str) -> str:
    key = key.strip()  # a secret created from a file often ends in a newline
    if not (key.isascii() and key.isprintable()):
        raise InvalidInputError("STAPES_LLM_KEY: must be printable ASCII")
    return key
