def test_a_stranger_gets_401_everywhere_but_the_health_check(server):
    paths = ["/", "/docs", "/openapi.json", "/metrics", "/api/members", "/api/runs", "/healthz/", "/unknown"]
    for client in (server.client_for(), server.client_for("gith_wrong")):
        answers = {
            client.request(verb, path).status_code for path in paths for verb in ("GET", "POST", "PUT")
        }
        assert answers == {401}
        assert client.get("/healthz").status_code == 200
    assert server.client.get("/unknown").status_code == 404
