"""Who and what the dashboard's server refuses."""

from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from tests.builders import resource


@pytest.fixture
def ask(url):
    address = urlsplit(url)

    def ask(target, method="GET", **headers):
        connection = HTTPConnection(address.netloc)
        try:
            connection.request(method, target.replace("TOKEN", address.query), headers=headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode(), reply.headers
        finally:
            connection.close()

    return ask


def test_every_request_needs_the_secret_and_a_loopback_name_and_only_reads(ask):
    status, _, headers = ask("/?TOKEN")
    assert status == 200
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")

    for target in ("/", "/page.js", "/api/overview", "/api/overview?token=", "/api/overview?TOKENx", "/?token=%ff"):
        assert ask(target)[0] == 401
    assert ask("/?TOKEN", Host="localhost.example.com")[0] == 403
    assert {ask("/api/overview?TOKEN", method)[0] for method in ("POST", "PUT", "PATCH", "DELETE")} == {405}


def test_nonsense_is_refused(ask):
    assert ask("/api/overview?TOKEN&focus=[")[0] == 400
    assert ask("/api/why?TOKEN&kind=Pod&name=..")[0] == 400
    assert ask("/api/why?TOKEN&kind=Nothing&name=x")[0] == 404
    assert ask("/../site.py?TOKEN")[0] == 404


def test_no_answer_holds_a_secrets_value(cluster, ask):
    cluster.apply(resource("v1", "Secret", "db", stringData={"password": "hunter2"}))

    topics = ("why", "history", "manifest")
    answers = [ask(f"/api/{topic}?TOKEN&kind=Secret&namespace=default&name=db") for topic in topics]

    assert [status for status, _, _ in answers] == [200, 200, 403]
    assert not any("hunter2" in text or "aHVudGVy" in text for _, text, _ in answers)
