"""Tests that the route table matches the services that the protos declare."""

from typing import get_args, get_type_hints

import pytest
from google.protobuf.message_factory import GetMessageClass

from stapes.gateway.auth.request_context import RequestContext
from stapes.gateway.routes import build_methods
from stapes.gateway.rpc_descriptors import RPCS
from tests.support.conversation import FakePipeline


def get_message_type(annotation, is_streaming):
    return get_args(annotation)[0] if is_streaming else annotation


@pytest.mark.parametrize("rpc_name", RPCS)
def test_handler_signature_matches_rpc_descriptor(rpc_name):
    rpc, handler = RPCS[rpc_name], build_methods(FakePipeline().create_backend())[rpc_name].handler
    hints = get_type_hints(handler, localns={"RequestContext": RequestContext})
    _, request, response = hints.values()
    assert get_message_type(request, rpc.client_streaming) is GetMessageClass(rpc.input_type)
    assert get_message_type(response, rpc.server_streaming) is GetMessageClass(rpc.output_type)
