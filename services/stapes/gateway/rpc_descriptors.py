"""Descriptors of the services and RPCs that `stapes.v1` declares."""

import pkgutil
from importlib import import_module

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor

import stapes.v1

SERVICES: list[ServiceDescriptor] = [
    service
    for module in pkgutil.iter_modules(stapes.v1.__path__, "stapes.v1.")
    if module.name.endswith("_pb2")
    for service in import_module(module.name).DESCRIPTOR.services_by_name.values()
]
RPCS: dict[str, MethodDescriptor] = {
    f"/{service.full_name}/{rpc.name}": rpc for service in SERVICES for rpc in service.methods
}
