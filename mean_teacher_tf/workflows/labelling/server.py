"""The page's HTTP interface. It answers only local requests that have the token."""

import logging
import secrets
import socket
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import flask
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.reporting import thumbnails
from mean_teacher_tf.workflows.labelling.annotations import Annotation
from mean_teacher_tf.workflows.labelling.final_run import FinalRun
from mean_teacher_tf.workflows.labelling.session import Change, Json, Session

HOST = "127.0.0.1"
PAGE = Path(__file__).parent / "page"
SIDES = {"small": 400, "large": 1600}
MAX_REQUEST_BYTES = 64 * 2**20  # undoing a renaming names every image of the class
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def listen(session: Session, final: FinalRun, port: int) -> tuple[BaseWSGIServer, str]:
    """The server, which is not yet serving, and the page's address."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # its log would show the token
    token = secrets.token_urlsafe(18)
    try:
        bound = socket.create_server((HOST, port))
    except OSError as error:
        raise UserError(f"--port={port} cannot be used: {error.strerror}.") from None
    with bound:
        port = bound.getsockname()[1]
        app = make_app(session, final, token)
        server = make_server(HOST, port, app, threaded=True, fd=bound.fileno())
    return server, f"http://{HOST}:{port}/{token}/"


def make_app(session: Session, final: FinalRun, token: str) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    _guard(app, token)
    _explain_failures(app)
    app.register_blueprint(_files(session, final), url_prefix=f"/{token}")
    app.register_blueprint(_actions(session, final), url_prefix=f"/{token}/api")
    return app


def _guard(app: flask.Flask, token: str) -> None:
    @app.before_request
    def refuse_strangers() -> None:
        request = flask.request
        # Any port is allowed in the host's name, so that the page works through an SSH tunnel.
        is_local = urlsplit(f"//{request.host}").hostname in (HOST, "localhost")
        origin = request.headers.get("Origin", f"http://{request.host}")
        given = request.path.split("/")[1].encode(errors="replace")
        has_token = secrets.compare_digest(given, token.encode())
        if not (is_local and origin == f"http://{request.host}" and has_token):
            flask.abort(403, "Open the whole address that mean-teacher label printed.")

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response


def _explain_failures(app: flask.Flask) -> None:
    @app.errorhandler(UserError)
    def refused(error: UserError) -> tuple[Json, int]:
        return {"error": str(error)}, 400

    @app.errorhandler(OSError)
    def not_saved(error: OSError) -> tuple[Json, int]:
        advice = "If the table is open in a spreadsheet, close it there."
        return {"error": f"{error.filename}: {error.strerror}. {advice}"}, 500

    @app.errorhandler(HTTPException)
    def other(error: HTTPException) -> tuple[Json, int]:
        return {"error": error.description}, error.code or 500


def _files(session: Session, final: FinalRun) -> flask.Blueprint:
    routes = flask.Blueprint("files", __name__)
    own_files = {file.name: file for file in PAGE.iterdir() if file.suffix in _TYPES}

    @routes.get("/")
    @routes.get("/<name>")
    def page(name: str = "index.html") -> flask.Response:
        file = own_files.get(name) or flask.abort(404)
        return flask.Response(file.read_bytes(), mimetype=_TYPES[file.suffix])

    @routes.get("/image/<size>/<image_id>")
    def image(size: str, image_id: str) -> flask.Response:
        try:
            shown = thumbnails.read(session.images.path_of[image_id], SIDES[size], session.bits)
        except KeyError, decode.Unreadable:
            flask.abort(404)
        headers = {"Cache-Control": "private, max-age=600"}
        return flask.Response(thumbnails.jpeg(shown), mimetype="image/jpeg", headers=headers)

    @routes.get("/heatmap/<image_id>")
    def heatmap(image_id: str) -> flask.Response:
        return flask.Response(thumbnails.jpeg(session.heatmap(image_id)), mimetype="image/jpeg")

    @routes.get("/report")
    def report() -> flask.Response:
        file = (final.run or flask.abort(404, "No model has been trained yet.")).report_file
        policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
        return flask.Response(file.read_bytes(), headers={"Content-Security-Policy": policy})

    return routes


def _field(source: object, name: str, kind: type, default: Any = None) -> Any:
    if not (isinstance(source, dict) and isinstance(value := source.get(name, default), kind)):
        raise UserError(f"The request needs {name}, as a {kind.__name__}.")
    return value


def _change(given: object) -> Change:
    kinds, defaults = Change.__annotations__.items(), Change._field_defaults
    return Change(*(_field(given, name, kind, defaults.get(name)) for name, kind in kinds))


def _actions(session: Session, final: FinalRun) -> flask.Blueprint:
    routes = flask.Blueprint("actions", __name__)

    @routes.get("/state")
    def state() -> Json:
        shown = session.state(flask.request.args.get("ids", "").split(","))
        return shown | {"final": final.state(shown)}

    @routes.get("/review")
    def review() -> Json:
        return session.review()

    @routes.get("/why/<image_id>")
    def why(image_id: str) -> Json:
        return session.why(image_id)

    @routes.post("/batch")
    def batch() -> Json:
        passed = _field(flask.request.json, "passed", list, [])
        return {"cards": session.batch(set(map(str, passed)))}

    @routes.post("/browse")
    def browse() -> Json:
        kinds = ("kind", str), ("value", str), ("start", int)
        return session.browse(*(_field(flask.request.json, *kind) for kind in kinds))

    @routes.post("/change")
    def change() -> Json:
        changes = list(map(_change, _field(flask.request.json, "changes", list)))
        return session.change(changes, _field(flask.request.json, "is_undo", bool, False))

    @routes.post("/reserve")
    def reserve() -> Json:
        return {"keys": session.keys([_field(flask.request.json, "name", str)])}

    @routes.post("/rename")
    def rename() -> Json:
        return session.rename(*(_field(flask.request.json, name, str) for name in ("old", "new")))

    @routes.post("/folders")
    def folders() -> Json:
        found = {path: Annotation(label) for path, label in session.images.by_folder.items()}
        return session.adopt(found, even_if_removed=True)

    @routes.post("/retry")
    def retry() -> Json:
        session.retry.set()
        return {}

    @routes.post("/train")
    def train() -> Json:
        final.start(session.state())
        return {}

    return routes
