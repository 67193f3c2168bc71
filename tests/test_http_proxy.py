import pytest

from wherry.wire.http_proxy import proxy_for

PROXY = "http://proxy.example:3128"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://login.example/keys", PROXY),
        ("https://192.0.2.1:8443/", PROXY),
        ("https://notinternal.example/", PROXY),
        ("http://login.example/", None),
        ("https://a.internal.example/", None),
        ("https://10.1.2.3:8443/", None),
        ("https://localhost:8443/", None),
        ("https://[::1]/", None),
    ],
)
def test_no_proxy_takes_domains_and_ranges(monkeypatch, url, expected):
    monkeypatch.setenv("https_proxy", "proxy.example:3128")
    monkeypatch.setenv("http_proxy", "")
    monkeypatch.setenv("no_proxy", ".internal.example, 10.0.0.0/8")
    assert proxy_for(url) == expected
