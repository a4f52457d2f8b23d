"""A stand-in for TF Serving: its Session loader, behind its gRPC and REST rules."""

import base64
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

# What exports may use. TensorFlow 2.10.1 has all of these, as export/README.md promises, so look
# an operation up in that release's `tf.raw_ops` before adding it here.
OPERATIONS = set(Path(__file__).with_name("serving_operations.txt").read_text().split())


def assert_an_old_server_can_run(graph):
    functions = graph.library.function
    nodes = [*graph.node, *(node for each in functions for node in each.node_def)]
    used = {node.op for node in nodes} - {each.signature.name for each in functions}
    assert used - OPERATIONS == set()


class Server(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, version):
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        with self.session.graph.as_default():
            self.graph = tf.compat.v1.saved_model.load(self.session, ["serve"], str(version))
        assert_an_old_server_can_run(self.graph.graph_def)

    def run(self, signature_name="", **inputs):
        signature = self.graph.signature_def[signature_name or "serving_default"]
        assert inputs.keys() == set(signature.inputs)
        outputs = self.session.run(
            {name: info.name for name, info in signature.outputs.items()},
            {signature.inputs[name].name: value for name, value in inputs.items()},
        )
        (rows,) = {len(value) for value in inputs.values()}
        assert all(len(value) == rows for value in outputs.values())  # rows and batching need it
        return outputs

    def Predict(self, request, context=None):
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        response = predict_pb2.PredictResponse()
        for name, value in self.run(request.model_spec.signature_name, **inputs).items():
            response.outputs[name].CopyFrom(tf.make_tensor_proto(value))
        return response

    def rest(self, request):
        """The row format, for a signature with one input."""
        assert "inputs" not in request
        name = request.get("signature_name", "serving_default")
        (key,) = self.graph.signature_def[name].inputs
        values = [
            base64.b64decode(each["b64"], validate=True) if isinstance(each, dict) else each
            for each in request["instances"]
        ]
        outputs = self.run(name, **{key: values})
        allowed = np.float32, np.int32, np.int64, bool, object
        assert all(value.dtype in allowed for value in outputs.values())

        def as_json(name, value):
            if name.endswith("_bytes"):
                return [{"b64": base64.b64encode(each).decode()} for each in value]
            return [text.decode() for text in value] if value.dtype == object else value.tolist()

        columns = {name: as_json(name, value) for name, value in outputs.items()}
        rows = zip(*columns.values(), strict=True)
        return {"predictions": [dict(zip(columns, row, strict=True)) for row in rows]}

    @contextmanager
    def over_http(self):
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                assert self.path == "/v1/models/classifier:predict"
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                try:
                    status, answer = 200, server.rest(request)
                except tf.errors.InvalidArgumentError as error:
                    status, answer = 400, {"error": error.message[-300:]}
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(answer, allow_nan=False).encode())

        with HTTPServer(("127.0.0.1", 0), Handler) as http:
            threading.Thread(target=http.serve_forever, daemon=True).start()
            yield f"127.0.0.1:{http.server_port}"
            http.shutdown()

    @contextmanager
    def over_grpc(self):
        server = grpc.server(ThreadPoolExecutor(1))
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, server)
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        yield address
        server.stop(None)
