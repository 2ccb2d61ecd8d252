import pytest

import servers

BODY = {"query": servers.QUERY, "texts": servers.TITLES[:2]}


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("LOCALHOST:8080", 200),
        ("127.0.0.1", 200),
        ("[::1]:80", 200),
        ("shop.example", 403),
        ("127.0.0.1.shop.example:8080", 403),
        ("localhost.shop.example", 403),
    ],
)
def test_server_without_a_key_requires_a_loopback_host_header(server, host, status):
    assert server.send_request("/rerank", BODY, {"Host": host})[0] == status
    assert server.send_request("/info", None, {"Host": host})[0] == status


def test_every_route_but_health_requires_the_key():
    routes = [("/rerank", BODY), ("/predict", {"inputs": ["a", "b"]}), ("/info", None)]
    with servers.run_server(b"secret") as server:
        for path, body in [*routes, ("/metrics", None)]:
            assert server.send_request(path, body)[0] == 401
            for value in (
                "Bearer secre",
                "Bearer secret2",
                "Basic secret",
                "Bearer \xe9",
                "secret",
            ):
                assert server.send_request(path, body, {"Authorization": value})[0] == 401
            headers = {"Authorization": "bearer secret", "Host": "shop.example"}
            assert server.send_request(path, body, headers)[0] == 200
        assert server.send_request("/health")[0] == 200
