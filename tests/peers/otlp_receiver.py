"""Takes traces over OTLP/HTTP and OTLP/gRPC with OpenTelemetry's own messages, and prints each span as a line.

An attribute under `gen_ai.` that the semantic conventions do not define is printed as a fault.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

DEFINED = {
    value for value in vars(gen_ai_attributes).values() if isinstance(value, str)
}


def show(door: str, request: ExportTraceServiceRequest) -> ExportTraceServiceResponse:
    for resource in request.resource_spans:
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            keys = [attribute.key for attribute in span.attributes]
            unknown = [
                key for key in keys if key.startswith("gen_ai.") and key not in DEFINED
            ]
            is_whole = (len(span.trace_id), len(span.span_id)) == (16, 8)
            is_sound = (
                is_whole
                and 0 < span.start_time_unix_nano <= span.end_time_unix_nano
                and not unknown
            )
            print(
                door,
                span.name if is_sound else f"FAULT {span.name} {unknown}",
                flush=True,
            )
    return ExportTraceServiceResponse()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        if (self.path, self.headers["content-type"]) == (
            "/v1/traces",
            "application/x-protobuf",
        ):
            show(
                "http",
                ExportTraceServiceRequest.FromString(
                    self.rfile.read(int(self.headers["content-length"]))
                ),
            )
        self.send_response(200)
        self.end_headers()


def main() -> None:
    export = grpc.unary_unary_rpc_method_handler(
        lambda request, _: show("grpc", request),
        ExportTraceServiceRequest.FromString,
        ExportTraceServiceResponse.SerializeToString,
    )
    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    server = grpc.server(
        ThreadPoolExecutor(1),
        [grpc.method_handlers_generic_handler(service, {"Export": export})],
    )
    grpc_port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    http = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=http.serve_forever, daemon=True).start()
    print(http.server_port, grpc_port, "ready", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
