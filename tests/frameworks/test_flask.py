import io

import pytest
from flask import Blueprint, Flask, Response, request, send_file, stream_with_context
from werkzeug.middleware.proxy_fix import ProxyFix
from werkzeug.test import EnvironBuilder
from werkzeug.wsgi import FileWrapper

from tests.frameworks.probe import ACME, NOTHING, labels, labels_json, wsgi_get

pytestmark = pytest.mark.usefixtures("hooked")

app = Flask(__name__)
app.wsgi_app = ProxyFix(app.wsgi_app, x_prefix=1)
seen_later = []


@app.get("/plain/<int:id>")
def plain(**_):
    return labels()


@app.get("/async/<int:id>")
async def in_a_loop(id):
    return labels()


@app.get("/stream/<int:id>")
def stream(id):
    def body():
        try:
            yield " "
            yield labels_json()
        finally:
            seen_later.append(labels())

    return body()


@app.get("/context-stream/<int:id>")
def stream_in_flasks_context(id):
    return stream_with_context(labels_json() for _ in range(1) if request.path)


@app.get("/passthrough/<int:id>")
def passthrough(id):
    return Response((labels_json().encode() for _ in range(1)), direct_passthrough=True)


@app.get("/afterwards")
def afterwards():
    response = Response("done")
    response.call_on_close(lambda: seen_later.append(labels()))
    return response


@app.get("/file")
def file():
    return send_file(io.BytesIO(b"text"), mimetype="text/plain")


@app.get("/fails")
def fails():
    raise KeyError


@app.errorhandler(404)
def not_found(error):
    return labels(), 404


teams, documents = Blueprint("teams", __name__), Blueprint("documents", __name__)
documents.get("/<id>")(plain)
teams.register_blueprint(documents, url_prefix="/documents")
app.register_blueprint(teams, url_prefix="/teams/<team>")


def start(path, headers=None):
    return app(EnvironBuilder(path, headers=headers).get_environ(), lambda *_: None)


@pytest.mark.parametrize("place", ["plain", "async", "stream", "context-stream", "passthrough"])
def test_the_labels_hold_wherever_a_view_works(place):
    assert wsgi_get(app, f"/{place}/7", ACME).json() == [f"/{place}/<int:id>", "acme"]


def test_the_route_has_blueprint_prefixes_and_no_proxy_prefix():
    response = wsgi_get(app, "/teams/red/documents/7", {"x-forwarded-prefix": "/acme"})
    assert response.json() == ["/teams/<team>/documents/<id>", None]


def test_an_unmatched_url_is_no_route():
    assert wsgi_get(app, "/no/such/7", ACME).json() == [None, "acme"]


def test_the_labels_hold_in_work_done_after_the_response():
    assert wsgi_get(app, "/afterwards", ACME).headers["content-length"] == "4"
    assert seen_later.pop() == ["/afterwards", "acme"]


def test_a_view_that_raises_leaves_nothing_behind():
    assert wsgi_get(app, "/fails", ACME).status_code == 500


def test_a_half_read_stream_leaks_nothing_and_is_still_closed():
    body = start("/stream/7", ACME)
    next(body)
    assert labels() == NOTHING
    assert wsgi_get(app, "/plain/7").json() == ["/plain/<int:id>", None]
    seen_later.clear()
    body.close()
    assert seen_later == [["/stream/<int:id>", "acme"]]


def test_a_file_reaches_the_server_in_its_own_wrapper():
    assert type(start("/file")) is FileWrapper
