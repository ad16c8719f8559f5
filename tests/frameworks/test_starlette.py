import asyncio
import contextvars

import pytest
from fastapi import APIRouter, BackgroundTasks, Depends, FastAPI, WebSocket
from starlette.applications import Starlette
from starlette.endpoints import HTTPEndpoint
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Mount, Route
from starlette.testclient import TestClient

from tests.frameworks.probe import ACME, NOTHING, asgi_client, asgi_get, labels, labels_json

pytestmark = pytest.mark.usefixtures("hooked")

app = FastAPI()
seen_later = []


@app.middleware("http")
async def note_labels_before_routing(request, call_next):
    before = labels_json()
    response = await call_next(request)
    response.headers["before-routing"] = before
    return response


@app.get("/async/{id}")
async def in_the_loop():
    await asyncio.sleep(0)
    return labels()


@app.get("/sync/{id:int}")
def in_the_thread_pool():
    return labels()


@app.get("/dependency/{id}")
def in_a_dependency(found=Depends(labels)):  # noqa: B008
    return found


@app.get("/async-stream/{id}")
async def in_an_async_stream():
    async def body():
        yield " "
        yield labels_json()

    return StreamingResponse(body())


@app.get("/sync-stream/{id}")
def in_a_sync_stream():
    return StreamingResponse(part() for part in (str, labels_json))


@app.get("/executor/{id}")
async def in_an_executor():
    return await asyncio.get_running_loop().run_in_executor(None, labels)


@app.get("/background/{id}")
async def in_the_background(tasks: BackgroundTasks):
    tasks.add_task(lambda: seen_later.append(labels()))


@app.get("/fails")
async def fails():
    raise KeyError("the service's own")


@app.get("/context")
async def lend_context():
    seen_later.append(contextvars.copy_context())


@app.websocket("/socket/{id}")
async def in_a_socket(socket: WebSocket):
    await socket.accept()
    await socket.send_json(labels())
    await socket.close()


def plain_endpoint(request):
    return JSONResponse(labels())


class ClassEndpoint(HTTPEndpoint):
    async def get(self, request):
        return JSONResponse(labels())


async def bare_asgi(scope, receive, send):
    await JSONResponse(labels())(scope, receive, send)


documents = APIRouter(prefix="/documents")
documents.get("/{id}")(in_the_loop)
documents.add_route("/plain/{id}", plain_endpoint)
documents.websocket("/socket/{id}")(in_a_socket)
teams = APIRouter()
teams.include_router(documents, prefix="/teams/{team}")
app.include_router(documents, prefix="/v1")
app.include_router(teams, prefix="/v2")

mounted = FastAPI()
mounted.include_router(documents)
mounted.get("/context")(lend_context)
app.mount("/orgs/{org}", mounted)
app.mount("/bare", bare_asgi)

starlette_app = Starlette(
    routes=[
        Route("/", plain_endpoint),
        Route("/files/{name:path}", ClassEndpoint),
        Mount("/a/{a}", routes=[Mount("/b", routes=[Route("/{id:int}", plain_endpoint)])]),
        Mount("/api", app),
    ]
)


@pytest.mark.parametrize("place", ["async", "sync", "dependency", "async-stream", "sync-stream", "executor"])
def test_the_labels_hold_wherever_a_handler_works(place):
    assert asgi_get(app, f"/{place}/7?q=1", ACME).json() == [f"/{place}/{{id}}", "acme"]


def test_the_labels_hold_in_a_background_task():
    asgi_get(app, "/background/7", ACME)
    assert seen_later.pop() == ["/background/{id}", "acme"]


@pytest.mark.parametrize(
    ("served", "path", "route"),
    [
        (app, "/v1/documents/7", "/v1/documents/{id}"),
        (app, "/v2/teams/red/documents/7", "/v2/teams/{team}/documents/{id}"),
        (app, "/v1/plain/7", "/v1/plain/{id}"),
        (app, "/orgs/acme/documents/7", "/orgs/{org}/documents/{id}"),
        (app, "/bare/any/thing", "/bare/{path}"),
        (starlette_app, "/", "/"),
        (starlette_app, "/files/a/b.txt", "/files/{name}"),
        (starlette_app, "/a/1/b/2", "/a/{a}/b/{id}"),
        (starlette_app, "/api/orgs/acme/documents/7", "/api/orgs/{org}/documents/{id}"),
    ],
)
def test_the_route_is_the_whole_template(served, path, route):
    assert asgi_get(served, path).json() == [route, None]


def test_a_proxy_prefix_is_not_part_of_the_route():
    assert asgi_get(app, "/acme/async/7", root_path="/acme").json() == ["/async/{id}", None]


@pytest.mark.parametrize("prefix", ["", "/v1/documents"])
def test_a_websocket_handler_has_labels(prefix):
    with TestClient(app).websocket_connect(f"{prefix}/socket/7", headers=dict(ACME)) as socket:
        assert socket.receive_json() == [f"{prefix}/socket/{{id}}", "acme"]


def test_before_routing_there_is_a_tenant_and_no_url():
    assert asgi_get(app, "/no/such/7", ACME).headers["before-routing"] == '[null, "acme"]'


def test_concurrent_requests_keep_their_own_labels():
    async def crowd():
        async with asgi_client(app) as client:
            return await asyncio.gather(*(client.get(f"/{place}/1", headers={"x-tenant-id": t}) for place, t in asked))

    asked = [(place, f"t{n}") for n in range(10) for place in ("async", "sync", "sync-stream", "executor")]
    assert [response.json() for response in asyncio.run(crowd())] == [[f"/{place}/{{id}}", t] for place, t in asked]


def test_a_handler_that_raises_leaves_nothing_behind():
    async def fail():
        async with asgi_client(app) as client:
            with pytest.raises(KeyError, match="the service's own"):
                await client.get("/fails", headers=ACME)
        return labels()

    assert asyncio.run(fail()) == NOTHING


def test_a_request_started_in_the_last_ones_context_inherits_nothing():
    """A server can start the next request of a kept-alive connection from inside the last."""

    async def next_request():
        async with asgi_client(app) as client:
            return await client.get("/async/7")

    asgi_get(app, "/orgs/acme/context", ACME)
    response = seen_later.pop().run(asyncio.run, next_request())
    assert response.json() == ["/async/{id}", None]
    assert response.headers["before-routing"] == "[null, null]"
