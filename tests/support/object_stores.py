"""Object stores on loopback: a stand-in for Google Cloud Storage's JSON API, and a proxy for S3.

Each is a process of its own, because Arrow holds the GIL during some requests. Either can be told
to throttle or delay requests, and says how many it served at once.
"""

import gzip
import http.client
import json
import re
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, quote, unquote, urlsplit


def request(port, method, path, body=b"", headers=()):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        return response.status, response.read(), response.getheaders()


class Store:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"

    def behave(self, refuses="$^", times=0, delay=0):
        """Refuses each request that matches so many times. Returns the counts until now."""
        order = json.dumps({"refuses": refuses, "times": times, "delay": delay})
        return json.loads(request(self.port, "POST", "/_behave", order)[1])


@contextmanager
def running(s3_port=None):
    command = [sys.executable, __file__, *([str(s3_port)] if s3_port else [])]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield Store(int(process.stdout.readline()))
        finally:
            process.kill()


class GcsBucket:
    def __init__(self, store, name):
        self.store, self.name, self.uri = store, name, f"gs://{name}"
        request(store.port, "POST", "/storage/v1/b", json.dumps({"name": name}))

    def put(self, key, data=None, encoding=""):
        path = f"/upload/storage/v1/b/{self.name}/o?name={quote(key)}&contentEncoding={encoding}"
        request(self.store.port, "POST", path, key.encode() if data is None else data)
        return f"{self.uri}/{key}"

    def delete(self, key):
        request(self.store.port, "DELETE", f"/storage/v1/b/{self.name}/o/{quote(key, '')}")

    def keys(self):
        listing = json.loads(request(self.store.port, "GET", f"/storage/v1/b/{self.name}/o")[1])
        return [item["name"] for item in listing["items"]]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    lock = threading.Lock()
    order, refused, counts = {"refuses": "$^", "times": 0, "delay": 0}, {}, {"now": 0, "most": 0}

    def respond(self):
        body = self.body()
        if self.path == "/_behave":
            found = {"most": self.counts["most"], "refused": sum(self.refused.values())}
            self.order.update(json.loads(body))
            self.refused.clear()
            self.counts["most"] = 0
            return self.reply(200, found)
        line = f"{self.command} {unquote(self.path)} {self.headers.get('x-amz-copy-source', '')}"
        with self.lock:
            matches = re.search(self.order["refuses"], line)
            if is_refused := matches and self.refused.get(line, 0) < self.order["times"]:
                self.refused[line] = self.refused.get(line, 0) + 1
            self.counts["now"] += 1
            self.counts["most"] = max(self.counts.values())
        time.sleep(self.order["delay"])
        with self.lock:
            self.counts["now"] -= 1
        self.reply(*(self.throttled if is_refused else self.answer(body)))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    def body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        data = b""
        while size := int(self.rfile.readline().split(b";")[0], 16):
            data += self.rfile.read(size + 2)[:-2]
        while self.rfile.readline().strip():
            pass
        return data

    def reply(self, status, body=b"", headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        return


class S3Proxy(Handler):
    throttled = 503, b"<Error><Code>SlowDown</Code><Message>Reduce your rate.</Message></Error>"

    def answer(self, body):
        def passed(headers):
            dropped = ("connection", "expect", "transfer-encoding")
            return [(name.title(), value) for name, value in headers if name.lower() not in dropped]

        given = passed(self.headers.items())
        status, content, headers = request(int(sys.argv[1]), self.command, self.path, body, given)
        return status, content, passed(headers)


class Gcs(Handler):
    throttled = 429, {"error": {"code": 429, "message": "The rate of requests is too high."}}
    missing = 404, {"error": {"code": 404, "message": "Not found."}}
    buckets, uploads, generations = {}, [], count(1)

    def answer(self, body):
        url = urlsplit(self.path)
        query, steps = dict(parse_qsl(url.query)), list(map(unquote, url.path.split("/")))
        if steps[1] == "session":
            return self.go_on(self.uploads[int(steps[2])], body)
        bucket, *rest = steps[steps.index("b") + 1 :] or [None]
        if bucket is None:
            self.buckets[json.loads(body)["name"]] = {}
            return 200, {}
        if (objects := self.buckets.get(bucket)) is None:
            return self.missing
        if not rest:
            return 200, {"name": bucket}
        if steps[1] == "upload":
            return self.begin(bucket, query, body)
        if len(rest) == 1:
            return 200, self.listing(objects, **query)
        if rest[1] not in objects:
            return self.missing
        resource, data = objects[rest[1]]
        if self.command == "DELETE":
            del objects[rest[1]]
            return (204,)
        if len(rest) > 2:
            sizes = {"totalBytesRewritten": len(data), "objectSize": len(data)}
            return 200, {"done": True, "resource": self.store(rest[4], rest[6], data), **sizes}
        return self.content(resource, data) if query.get("alt") == "media" else (200, resource)

    def begin(self, bucket, query, body):
        if query.get("uploadType") != "resumable":
            return 200, self.store(bucket, query["name"], body, query.get("contentEncoding"))
        with self.lock:
            name = query.get("name") or json.loads(body)["name"]
            self.uploads.append((bucket, name, bytearray()))
            return (
                200,
                b"",
                {"Location": f"http://{self.headers['Host']}/session/{len(self.uploads) - 1}"},
            )

    def go_on(self, upload, body):
        bucket, name, data = upload
        data += body
        if self.headers["Content-Range"].endswith("/*"):
            return 308, b"", {"Range": f"bytes=0-{len(data) - 1}"} if data else {}
        return 200, self.store(bucket, name, bytes(data))

    def store(self, bucket, name, data, encoding=None):
        now = datetime.now(UTC).isoformat().replace("+00:00", "Z")
        resource = {"bucket": bucket, "name": name, "size": len(data), "updated": now}
        resource |= {"generation": next(self.generations), "timeCreated": now}
        resource |= {"contentEncoding": encoding} if encoding else {}
        self.buckets[bucket][name] = resource, data
        return resource

    def content(self, resource, data):
        headers = {"x-goog-generation": resource["generation"]}
        if resource.get("contentEncoding") == "gzip":
            headers["x-guploader-response-body-transformations"] = "gunzipped"
            return 200, gzip.decompress(data), headers
        first, _, last = self.headers.get("Range", "0").removeprefix("bytes=").partition("-")
        part = data[int(first) : int(last or len(data)) + 1]
        headers["Content-Range"] = f"bytes {first}-{int(first) + len(part) - 1}/{len(data)}"
        return 206, part, headers

    def listing(self, objects, prefix="", delimiter="", **_):
        """A folder has no object of its own, so a flat listing shows it only among the prefixes."""
        found = {
            n[len(prefix) :]: o[0]
            for n, o in sorted(objects.copy().items())
            if n.startswith(prefix)
        }
        nested = [rest for rest in found if delimiter and delimiter in rest]
        return {
            "items": [resource for rest, resource in found.items() if rest not in nested],
            "prefixes": sorted({prefix + rest.split(delimiter)[0] + delimiter for rest in nested}),
        }


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", 0), S3Proxy if sys.argv[1:] else Gcs) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
