import json
import signal
from contextlib import closing

from tests.durability.contents import MAPS, version, watch_from


def test_a_watch_resumes_across_a_restart_and_one_that_has_missed_a_change_does_not(stopped, start):
    server = start(stopped)
    first = version(server.api)
    with closing(server.api.connect(60)) as connection:
        connection.request("GET", f"{MAPS}?watch=true&allowWatchBookmarks=true&resourceVersion={first}")
        with connection.getresponse() as events:
            server.api("POST", MAPS, {"metadata": {"name": "before"}})
            server.api("POST", "/api/v1/namespaces", {"metadata": {"name": "elsewhere"}})
            server.stop(signal.SIGTERM)
            added, bookmark = json.loads(events.readline()), json.loads(events.readline())
    assert (added["type"], bookmark["type"]) == ("ADDED", "BOOKMARK")

    server.start()
    server.api("POST", MAPS, {"metadata": {"name": "after"}})
    since = bookmark["object"]["metadata"]["resourceVersion"]
    with closing(server.api.connect(60)) as connection:
        connection.request("GET", f"{MAPS}?watch=true&resourceVersion={since}")
        with connection.getresponse() as events:
            assert json.loads(events.readline())["object"]["metadata"]["name"] == "after"
    assert watch_from(server.api, first)["object"]["code"] == 410
