"""Issues browser tokens."""

import secrets

from stapes.errors import InvalidInputError
from stapes.gateway.auth import rules
from stapes.gateway.auth.authenticator import TOKEN_PREFIX
from stapes.gateway.auth.principal import TokenPurpose, hash_secret
from stapes.gateway.auth.request_context import RequestContext
from stapes.store.schema import NANOS_PER_SECOND
from stapes.store.store import generate_id
from stapes.store.tokens import StoredToken
from stapes.v1.access_pb2 import CreateTokenRequest, CreateTokenResponse

DEFAULT_TTL_SECONDS = 300
MAX_TTL_SECONDS = 3600
PURPOSES_BY_PROTO = {
    CreateTokenRequest.Purpose.Value(f"PURPOSE_{purpose.name}"): purpose for purpose in TokenPurpose
}


async def create_token(context: RequestContext, request: CreateTokenRequest) -> CreateTokenResponse:
    purpose, id = PURPOSES_BY_PROTO.get(request.purpose), request.interaction_id
    match purpose:
        case TokenPurpose.DICTATION | TokenPurpose.CONVERSATION if not id:
            await context.authorize(rules.TRANSCRIBE)
            id = generate_id() if purpose is TokenPurpose.CONVERSATION else ""
        case TokenPurpose.CONVERSATION:
            await context.authorize(rules.RESUME, id)
        case TokenPurpose.READING if id:
            await context.authorize(rules.READ, id)
        case None:
            raise InvalidInputError("purpose is required")
        case _:
            raise InvalidInputError("interaction_id must be set for reading, empty for dictation")
    ttl_nanos = request.lifetime.ToNanoseconds() or DEFAULT_TTL_SECONDS * NANOS_PER_SECOND
    if not 0 < ttl_nanos <= MAX_TTL_SECONDS * NANOS_PER_SECOND:
        raise InvalidInputError(f"lifetime must be above 0 and at most {MAX_TTL_SECONDS} s")
    response = CreateTokenResponse(token=TOKEN_PREFIX + secrets.token_hex(32), interaction_id=id)
    token = StoredToken(
        digest=hash_secret(response.token),
        tenant=context.tenant,
        subject=context.principal.subject,
        scopes=",".join(context.principal.scope_names),
        purpose=purpose,
        interaction_id=id,
        spent=bool(request.interaction_id),
    )
    expiry_nanos = await context.executor.run(context.store.tokens.add_token, token, ttl_nanos)
    response.expire_time.FromNanoseconds(expiry_nanos)
    return response
