"""A service on a real loopback socket, and a client for it."""

import json
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPConnection

from export_models import model, training

from fitwell.deploy.service.answers import ServedModel
from fitwell.deploy.service.app import application
from fitwell.deploy.service.refusal import RequestLimits
from fitwell.deploy.service.server import listen, server
from fitwell.fitted.profile import Profile, TrainingDistribution
from fitwell.table.values import numbers

TOKEN = "a-token-for-the-tests"


@dataclass
class Client:
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def connect(self):
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=30))

    def ask(self, path, body=None, **headers):
        """The status, and the answer as strict JSON."""
        with self.connect() as connection:
            headers = {"content-type": "application/json"} | {k.replace("_", "-"): v for k, v in headers.items()}
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            return response.status, json.loads(response.read(), parse_constant=int)

    def predict(self, rows, query="", **headers):
        return self.ask(f"/predict{query}", json.dumps(rows, default=str), **headers)


@contextmanager
def serving(fitted, token=None, **limits):
    scorer = ServedModel(fitted, "motor", RequestLimits(**limits))
    scorer.warm()
    running = server(application(scorer, token))
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=running.run, args=([listener],))
        client = Client(listener.getsockname()[1])
        thread.start()
        try:
            yield client
        finally:
            running.should_exit = True
            thread.join()


def profiled(name):
    """A model with a profile, as a study's has."""

    def seen(column):
        if fitted.inputs.kinds[column.name] == "text":
            return TrainingDistribution(levels=tuple(column.unique().sort()))
        return TrainingDistribution(float(numbers(column).min()), float(numbers(column).max()))

    fitted = model(name)
    columns = {name: seen(training()[name]) for name in fitted.predictor.columns}
    return replace(fitted, profile=Profile(columns, max_exposure=1.0))
