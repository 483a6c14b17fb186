"""As much of W&B's server as its client needs to log a run, on loopback. It keeps what it is sent."""

import gzip
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WandbServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.history, self.files, self.artifacts = defaultdict(dict), defaultdict(list), {}, []
        self.status = 200
        """Set it to refuse every request."""
        self.objection = None
        """Set it to refuse every run with these words."""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """The client hangs up on a server that refuses it."""

    def points(self, run, curve, axis="step"):
        return [(row[f"{curve.split('/')[0]}/{axis}"], row[curve]) for row in self.history[run] if curve in row]

    def answer(self, operation, given):
        if operation == "Viewer":
            return {"viewer": {"id": "1", "entity": "me", "username": "me", "flags": "{}", "teams": {"edges": []}}}
        if operation == "UpsertBucket":
            name = given.get("name") or given["id"]
            run = self.runs[name]
            run.update({key: value for key, value in given.items() if value is not None})
            project = {"id": "1", "name": run.get("project"), "entity": {"id": "1", "name": run.get("entity", "me")}}
            bucket = {"id": name, "name": name, "displayName": run.get("displayName"), "project": project}
            return {
                "upsertBucket": {"bucket": bucket | {"historyLineCount": len(self.history[name])}, "inserted": True}
            }
        if operation == "RunResumeStatus":
            return {"model": {"id": "1", "name": given["project"], "bucket": self._earlier(given["name"])}}
        if operation == "CreateRunFiles":
            files = [{"name": name, "uploadUrl": f"{self.url}/{given['run']}/{name}"} for name in given["files"]]
            return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}
        return self._answer_for_artifacts(operation, given.get("input", given))

    def _earlier(self, name):
        if name not in self.runs:
            return None
        rows = self.history[name]
        counts = {"historyLineCount": len(rows), "eventsLineCount": 0, "logLineCount": 0}
        tails = {"historyTail": json.dumps([json.dumps(row) for row in rows[-1:]]), "eventsTail": "[]"}
        config = {"config": self.runs[name].get("config", "{}"), "wandbConfig": '{"t": {}}', "summaryMetrics": "{}"}
        return {"id": name, "name": name, "tags": [], **counts, **tails, **config}

    def _answer_for_artifacts(self, operation, given):
        if operation == "ArtifactType":
            return {"project": None}
        if operation == "CreateArtifact":
            self.artifacts.append(given)
            artifact = {
                "id": str(len(self.artifacts)),
                "state": "PENDING",
                "artifactSequence": {"latestArtifact": None},
            }
            return {"createArtifact": {"artifact": artifact}}
        if operation in ("CreateArtifactManifest", "UpdateArtifactManifest"):
            file = {"id": "1", "uploadUrl": f"{self.url}/manifest", "uploadHeaders": []}
            return {operation[0].lower() + operation[1:]: {"artifactManifest": {"id": "1", "file": file}}}
        if operation == "CreateArtifactFiles":
            nodes = (
                {"uploadUrl": f"{self.url}/artifact/{file['name']}", "uploadHeaders": [], "artifact": {"id": "1"}}
                for file in given["artifactFiles"]
            )
            return {"createArtifactFiles": {"files": {"edges": [{"node": node} for node in nodes]}}}
        return {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body, answer = self.server, self._body(), {}
        if server.status == 200 and self.path == "/graphql":
            request = json.loads(body)
            operation = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
            if operation == "UpsertBucket" and server.objection:
                return self._reply({"errors": [{"message": server.objection}]}, 400)
            answer = {"data": server.answer(operation, request.get("variables") or {})}
        elif server.status == 200 and self.path.endswith("/file_stream"):
            part = json.loads(body).get("files", {}).get("wandb-history.jsonl", {"offset": 0, "content": []})
            rows = [json.loads(line) for line in part["content"]]
            server.history[self.path.split("/")[-2]][part["offset"] : part["offset"] + len(rows)] = rows
        return self._reply(answer)

    def do_PUT(self):
        self.server.files[self.path] = self._body()
        self._reply({})

    def log_message(self, *_):
        pass

    def _body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def _reply(self, answer, status=None):
        content = json.dumps(answer).encode()
        self.send_response(status or self.server.status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
