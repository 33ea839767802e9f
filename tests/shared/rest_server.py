"""A small Iceberg REST catalog with every route. PyIceberg checks and applies its table commits."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from pyiceberg.exceptions import CommitFailedException
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableRequest
from pyiceberg.table.metadata import TableMetadataUtil, TableMetadataV1, new_table_metadata
from pyiceberg.table.sorting import SortOrder
from pyiceberg.table.update import update_table_metadata

PREFIX = "some/prefix"
PAGE = 2


class Refused(Exception):
    """With a status and the type of an error."""


class Catalog:
    def __init__(self, folder):
        self.folder = folder
        self.namespaces = {("default",)}
        self.objects = {}
        """The kind, the metadata and its location, by namespace and name."""
        self.config = {
            "defaults": {"view-endpoints-supported": "true"},
            "overrides": {"prefix": PREFIX},
        }
        self.extras = dict
        """Makes what comes with each table."""
        self.tokens = None
        """The bearer tokens that it takes, if it asks for any."""
        self.clients = {}

    def answer(self, method, target, authorization, body):
        url = urlsplit(target)
        query = dict(parse_qsl(url.query))
        if url.path == "/v1/oauth/tokens":
            return self.issue_token(dict(parse_qsl(body.decode())))
        if self.tokens is not None and authorization.removeprefix("Bearer ") not in self.tokens:
            raise Refused(401, "NotAuthorizedException", f"{authorization} is not valid")
        if url.path == "/v1/config":
            return self.config
        path = [unquote(part) for part in url.path.removeprefix(f"/v1/{PREFIX}/").split("/")]
        body = json.loads(body or "null")
        match method, path:
            case "GET", ["namespaces"]:
                parent = levels(query["parent"]) if "parent" in query else ()
                return page(
                    "namespaces",
                    sorted(one for one in self.namespaces if one[:-1] == parent),
                    query,
                )
            case "POST", ["namespaces"] if tuple(body["namespace"]) in self.namespaces:
                raise Refused(409, "AlreadyExistsException")
            case "POST", ["namespaces"]:
                self.namespaces.add(tuple(body["namespace"]))
                return body
            case "POST", ["transactions", "commit"]:
                self.commit(body["table-changes"])
                return None
            case "POST", ["tables" | "views" as kind, "rename"]:
                self.check_free(key_of(body["destination"]))
                self.objects[key_of(body["destination"])] = self.find(kind, key_of(body["source"]))
                del self.objects[key_of(body["source"])]
                return None
            case _, ["namespaces", namespace, *rest]:
                return self.in_namespace(method, levels(namespace), rest, query, body)
        raise Refused(404, "NotFound")

    def in_namespace(self, method, namespace, path, query, body):
        if namespace not in self.namespaces:
            raise Refused(404, "NoSuchNamespaceException")
        match method, path:
            case "DELETE", [] if any(home == namespace for home, _ in self.objects):
                raise Refused(409, "NamespaceNotEmptyException")
            case "DELETE", []:
                return self.namespaces.remove(namespace)
            case "GET", [kind]:
                own = (
                    key
                    for key, one in self.objects.items()
                    if (one[0], key[0]) == (kind, namespace)
                )
                return page(
                    "identifiers",
                    [{"namespace": namespace, "name": name} for _, name in own],
                    query,
                )
            case "POST", ["tables" | "views" | "register" as route]:
                self.check_free(key := (namespace, body["name"]))
                return getattr(self, f"new_{route}")(key, body)
            case "GET", [kind, name]:
                return self.loaded(*self.find(kind, (namespace, name))[1:])
            case "DELETE", [kind, name]:
                self.find(kind, (namespace, name))
                del self.objects[namespace, name]
                return None
            case "POST", ["tables", name]:
                assert key_of(body["identifier"]) == (namespace, name)
                return self.commit([body])
            case "POST", ["views", name]:
                return self.replace_view((namespace, name), body)
        raise Refused(404, "NotFound")

    def issue_token(self, form):
        assert form["grant_type"] == "client_credentials"
        if self.clients.get(form["client_id"]) != form["client_secret"]:
            raise Refused(401, "invalid_client", f"not known: {form}")
        self.tokens.add(token := uuid.uuid4().hex)
        return {"access_token": token, "token_type": "bearer", "expires_in": 3600}

    def find(self, kind, key):
        if self.objects.get(key, [None])[0] != kind:
            raise Refused(404, f"NoSuch{kind[:-1].title()}Exception")
        return self.objects[key]

    def check_free(self, key):
        if key in self.objects:
            raise Refused(409, "AlreadyExistsException")

    def loaded(self, metadata, location):
        return {"metadata": metadata, "metadata-location": location, **self.extras()}

    def store(self, kind, key, metadata):
        file = self.folder / str(uuid.uuid4()) / "v1.metadata.json"
        file.parent.mkdir()
        file.write_text(json.dumps(metadata))
        self.objects[key] = kind, metadata, f"file://{file}"
        return self.loaded(metadata, f"file://{file}")

    def place(self, body):
        return body.get("location", f"file://{self.folder}/{uuid.uuid4()}")

    def new_tables(self, key, body):
        metadata = new_table_metadata(
            Schema.model_validate(body["schema"]),
            PartitionSpec.model_validate(body["partition-spec"]),
            SortOrder.model_validate(body["write-order"]),
            self.place(body),
            body["properties"],
        )
        if body["stage-create"]:
            return self.loaded(as_json(metadata), None)
        return self.store("tables", key, as_json(metadata))

    def new_register(self, key, body):
        file = body["metadata-location"]
        self.objects[key] = "tables", json.loads(Path(urlsplit(file).path).read_text()), file
        return self.loaded(*self.objects[key][1:])

    def commit(self, changes):
        made = {}
        for change in changes:
            key, request = key_of(change["identifier"]), CommitTableRequest.model_validate(change)
            is_new = {"type": "assert-create"} in change["requirements"] and key not in self.objects
            _, old, file = (None, None, None) if is_new else self.find("tables", key)
            old = old and TableMetadataUtil.parse_obj(old)
            try:
                for requirement in request.requirements:
                    requirement.validate(old)
            except CommitFailedException as failure:
                raise Refused(409, "CommitFailedException", str(failure)) from None
            start = old or TableMetadataV1.model_construct(
                location="", last_column_id=-1, schema=Schema()
            )
            made[key] = update_table_metadata(start, request.updates, is_new, file)
        return [self.store("tables", key, as_json(new)) for key, new in made.items()][-1]

    def new_views(self, key, body):
        view = {"view-uuid": str(uuid.uuid4()), "format-version": 1, "location": self.place(body)}
        view |= {"schemas": [], "versions": [], "version-log": [], "properties": {}}
        return self.add_version(key, view, body["schema"], body["view-version"])

    def replace_view(self, key, body):
        _, view, _ = self.find("views", key)
        if body["requirements"] != [{"type": "assert-view-uuid", "uuid": view["view-uuid"]}]:
            raise Refused(409, "CommitFailedException")
        schema, version, current = body["updates"]
        assert current == {"action": "set-current-view-version", "view-version-id": -1}
        return self.add_version(key, view, schema["schema"], version["view-version"])

    def add_version(self, key, view, schema, version):
        number = view["current-version-id"] = len(view["versions"]) + 1
        view["schemas"].append(schema | {"schema-id": number})
        view["versions"].append(version | {"schema-id": number, "version-id": number})
        return self.store("views", key, view)


def levels(namespace):
    return tuple(namespace.split("\x1f"))


def key_of(identifier):
    return tuple(identifier["namespace"]), identifier["name"]


def as_json(metadata):
    return json.loads(metadata.model_dump_json())


def page(field, items, query):
    start = int(query.get("pageToken", "at&0").removeprefix("at&"))
    more = f"at&{start + PAGE}" if start + PAGE < len(items) else None
    return {field: items[start : start + PAGE], "next-page-token": more}


@contextmanager
def serve(catalog):
    """Gives its URI."""
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            try:
                with lock:
                    who = self.headers.get("authorization", "")
                    reply = catalog.answer(self.command, self.path, who, body)
                    status, text = (204, "") if reply is None else (200, json.dumps(reply))
            except Refused as refusal:
                status, kind, *message = refusal.args
                error = {"code": status, "type": kind, "message": "".join(message) or kind}
                text = json.dumps({"error": error})
            self.send_response(status)
            self.send_header("content-length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

        do_GET = do_POST = do_DELETE = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
