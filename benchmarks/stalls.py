"""How long one heavy request makes every other client wait.

python -m benchmarks.stalls [--pods 20000] [--items 10000] [--definitions 300]
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import yaml

from benchmarks import growth, subjects
from benchmarks.load.objects import pod
from tools.robustness.servers import Api, exchange, until

PODS = "/api/v1/namespaces/default/pods"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
TABLES = "/apis/example.com/v1/namespaces/default/tables"
PROTOBUF = "application/vnd.kubernetes.protobuf"
NUMBERS = 300
APPLY = {"Content-Type": "application/apply-patch+yaml"}


def table_definition():
    fields = {"name": {"type": "string", "maxLength": 20}, "value": {"type": "integer"}}
    rule = {"rule": "self.value >= 0"}
    row = {"type": "object", "required": ["name"], "properties": fields, "x-kubernetes-validations": [rule]}
    rows = {"type": "array", "items": row, "maxItems": 100_000}
    rows |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}
    made = growth.definition("table")
    made["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = {"rows": rows}
    return made


def costly_definition():
    """Its rule compares each of 300 numbers with each other, at nearly the most that one rule may cost."""
    numbers = {"type": "array", "items": {"type": "integer"}, "maxItems": NUMBERS}
    numbers["x-kubernetes-validations"] = [{"rule": "self.all(a, self.all(b, a + b >= 0))"}]
    made = growth.definition("sum")
    made["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = {"numbers": numbers}
    return made


def table(items, value):
    rows = [{"name": f"row-{number}", "value": value} for number in range(items)]
    return growth.resource("example.com/v1", "Table", "large", rows=rows)


def create_all(api, path, objects):
    with closing(api.connect(60)) as connection:
        for each in objects:
            status, reply = exchange(connection, "POST", path, each)
            assert status == 201, reply


def send(api, method, path, headers, body=None):
    with closing(api.connect(600)) as connection:
        connection.request(method, path, body, headers)
        with connection.getresponse() as reply:
            assert reply.status < 300, reply.read()
            while reply.read(2**20):
                pass


def measure(api, title, *request):
    """Another client asks for /livez again and again meanwhile."""
    began, longest = time.perf_counter(), 0
    with closing(api.connect(600)) as other, ThreadPoolExecutor(1) as thread:
        heavy = thread.submit(send, api, *request)
        while not heavy.done():
            asked = time.perf_counter()
            exchange(other, "GET", "/livez")
            longest = max(longest, time.perf_counter() - asked)
        heavy.result()
    print(f"| {title} | {1000 * (time.perf_counter() - began):,.0f} ms | {1000 * longest:,.0f} ms |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pods", type=int, default=20_000)
    parser.add_argument("--items", type=int, default=10_000)
    parser.add_argument("--definitions", type=int, default=300)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, subjects.wherry(Path(folder)) as kubeconfig:
        api = Api(kubeconfig)
        others = (growth.definition(f"x{number}") for number in range(options.definitions))
        create_all(api, DEFINITIONS, [table_definition(), costly_definition(), *others])
        create_all(api, PODS, map(pod, range(options.pods)))
        print("| Request | It takes | The longest wait of another |\n| --- | --- | --- |")

        listing = f"A list of {options.pods:,} pods"
        measure(api, f"{listing}, in JSON", "GET", PODS, {})
        measure(api, "The same, in protobuf", "GET", PODS, {"Accept": PROTOBUF})
        measure(api, "The same, as a table", "GET", PODS, {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"})
        measure(api, "500 of them, in YAML", "GET", f"{PODS}?limit=500", {"Accept": "application/yaml"})

        path, items = f"{TABLES}/large?fieldManager=benchmark", options.items
        title = f"An apply of a list with {items:,} keys and a rule"
        measure(api, title, "PATCH", path, APPLY, json.dumps(table(items, 1)))
        measure(api, "One that changes them all, in YAML", "PATCH", path, APPLY, yaml.safe_dump(table(items, 2)))

        body = json.dumps(growth.resource("example.com/v1", "Sum", "small", numbers=list(range(NUMBERS))))
        path = "/apis/example.com/v1/namespaces/default/sums/small?fieldManager=benchmark"
        measure(api, "A small object with a costly rule", "PATCH", path, APPLY, body)

        send(api, "GET", "/openapi/v2", {})
        create_all(api, DEFINITIONS, [growth.definition("further")])
        until(lambda: api.attempt("GET", "/apis/example.com/v1/furthers")[0] == 200)
        measure(api, f"OpenAPI 2, after a change among {options.definitions:,} definitions", "GET", "/openapi/v2", {})


if __name__ == "__main__":
    main()
