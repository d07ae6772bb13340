"""A web server on the access point, whose paths say how it answers: /404, /503, /silent, /slow and /once."""

import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    has_failed = False

    def do_GET(self):
        kind = self.path.split("/")[1]
        if kind == "silent":
            time.sleep(3000)
        if kind == "once":
            kind, Handler.has_failed = "200" if Handler.has_failed else "404", True
        self.send_response(int(kind) if kind.isdigit() else 200)
        self.send_header("Content-Length", str(3000 * 4096 if kind == "slow" else 0))
        self.end_headers()
        for _ in range(3000 if kind == "slow" else 0):
            self.wfile.write(bytes(4096))
            time.sleep(1)

    def do_PUT(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_error(403)


def start(site):
    """It ends with the site."""
    ap = site["ap"]
    ap.run("sh", "-c", f"setsid {sys.executable} {__file__} {ap.ip} >/dev/null 2>&1 </dev/null &")


if __name__ == "__main__":
    ThreadingHTTPServer((sys.argv[1], 8080), Handler).serve_forever()
