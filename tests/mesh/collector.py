"""Receives OTLP traces on 127.0.0.1."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc


class TraceCollector(trace_service_pb2_grpc.TraceServiceServicer):
    def __enter__(self):
        self.exports = []
        self._server = grpc.server(ThreadPoolExecutor(2))
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(self, self._server)
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()

    def Export(self, request, context):
        self.exports.append(request)
        return trace_service_pb2.ExportTraceServiceResponse()

    def get_spans_by_service(self, trace_id):
        """Returns one span of the trace `trace_id` per service, keyed by service name."""
        return {
            _get_service_name(resource_spans.resource): span
            for export in list(self.exports)
            for resource_spans in export.resource_spans
            for scope_spans in resource_spans.scope_spans
            for span in scope_spans.spans
            if span.trace_id.hex() == trace_id
        }


def _get_service_name(resource):
    attributes = {attribute.key: attribute.value for attribute in resource.attributes}
    return attributes["service.name"].string_value
