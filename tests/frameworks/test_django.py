import io
from wsgiref.util import FileWrapper, setup_testing_defaults

import pytest
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import FileResponse, HttpResponse, StreamingHttpResponse
from django.urls import include, path, re_path

from tests.frameworks.probe import ACME, asgi_get, labels_json, wsgi_get

pytestmark = pytest.mark.usefixtures("hooked")

closed = []


def plain(request, **_):
    return HttpResponse(labels_json())


async def in_a_loop(request, id):
    return HttpResponse(labels_json())


def stream(request, id):
    def body():
        try:
            yield " "
            yield labels_json()
        finally:
            closed.append(id)

    return StreamingHttpResponse(body())


async def async_stream(request, id):
    async def body():
        yield " "
        yield labels_json()

    return StreamingHttpResponse(body())


def fails(request):
    raise KeyError


def handler404(request, exception):
    return HttpResponse(labels_json(), status=404)


urlpatterns = [
    path("", plain),
    path("plain/<int:id>/", plain),
    path("async/<int:id>/", in_a_loop),
    path("stream/<int:id>/", stream),
    path("async-stream/<int:id>/", async_stream),
    path("teams/<team>/", include([path("documents/<id>/", plain)])),
    re_path(r"^years/(?P<year>\d+)/$", plain),
    path("file/", lambda request: FileResponse(io.BytesIO(b"text"))),
    path("fails/", fails),
]

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"], LOGGING_CONFIG=None)
wsgi_app, asgi_app = get_wsgi_application(), get_asgi_application()


@pytest.fixture(params=["wsgi", "asgi"])
def get(request):
    if request.param == "wsgi":
        return lambda *args: wsgi_get(wsgi_app, *args)
    return lambda *args: asgi_get(asgi_app, *args)


def start(path):
    environ = {"PATH_INFO": path, "wsgi.file_wrapper": FileWrapper}
    setup_testing_defaults(environ)
    return wsgi_app(environ, lambda *_: None)


@pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")
@pytest.mark.parametrize("place", ["plain", "async", "stream", "async-stream"])
def test_the_labels_hold_wherever_a_view_works(get, place):
    assert get(f"/{place}/7/", ACME).json() == [f"/{place}/<int:id>/", "acme"]


@pytest.mark.parametrize(
    ("url", "route"),
    [
        ("/", "/"),
        ("/teams/red/documents/7/", "/teams/<team>/documents/<id>/"),
        ("/years/2026/", r"/years/(?P<year>\d+)/"),
        ("/no/such/7/", None),
    ],
)
def test_the_route_is_the_whole_pattern(get, url, route):
    assert get(url).json() == [route, None]


def test_a_view_that_raises_leaves_nothing_behind(get):
    assert get("/fails/", ACME).status_code == 500


def test_a_half_read_stream_is_still_closed():
    response = start("/stream/41/")
    next(iter(response))
    response.close()
    assert closed[-1] == 41


def test_a_file_reaches_the_server_in_its_own_wrapper():
    assert type(start("/file/")) is FileWrapper
