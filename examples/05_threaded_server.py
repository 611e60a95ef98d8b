"""A threaded server that finds a template in each posted frame. Its requests take turns in one small arena.

It listens on this machine only, answers its own clients, and stops.
"""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from arena import Arena, match_template

SHAPE, CLIENTS = (256, 256), 16
scene = np.random.default_rng(0).integers(0, 256, SHAPE, dtype="uint8")
template = scene[:32, :32]
pool = Arena("4 MiB")  # room for only a couple of requests: the others wait, and none fails


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        if self.headers["Content-Length"] != str(scene.size):
            self.send_error(400, f"a frame is {scene.size} bytes")
            return
        frame = np.frombuffer(self.rfile.read(scene.size), "uint8").reshape(SHAPE)
        scores = match_template(frame, template, arena=pool)  # no lock, and no context to push
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(divmod(int(scores.argmax()), scores.shape[1])).encode())

    def log_message(self, *ignored):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = CLIENTS


def ask(place):
    with closing(HTTPConnection(*server.server_address)) as connection:
        connection.request("POST", "/", np.roll(scene, place, (0, 1)).tobytes())
        return json.load(connection.getresponse())


with pool, Server(("127.0.0.1", 0), Handler) as server, ThreadPoolExecutor(CLIENTS) as clients:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    places = [[step, 2 * step] for step in range(50)]
    found = sum(answer == place for answer, place in zip(clients.map(ask, places), places, strict=True))
    server.shutdown()
    stats = pool.stats()
    print(f"Found {found} of {len(places)}")
    print(f"Peak: {stats.peak / 2**20:.1f} MiB. Driver allocations: {stats.reservations}")
