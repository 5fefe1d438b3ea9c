def test_the_form_sets_a_cookie_that_the_api_takes_only_to_read(server):
    browser = server.client_for()
    for path in ("/", "/runs", "/runs/x", "/findings", "/cost", "/sign-in", f"/?token={server.token}"):
        assert browser.get(path, headers={"Accept": "text/html"}).status_code == 401
    assert (
        "Secure" not in browser.post("/sign-in", data={"token": f" {server.token}\r\n"}).headers["set-cookie"]
    )
    assert (
        browser.get("/")
        .headers["content-security-policy"]
        .startswith("default-src 'none'; style-src 'sha256-")
    )
    assert browser.put("/api/members/dev", json={}).status_code == 401
    assert browser.get("/runs/%00").status_code == 404
    assert {browser.get(f"/runs?{query}").status_code for query in ("page=0", "days=x", "days=999")} == {422}

    proxied = browser.post(
        "/sign-in", data={"token": server.token}, headers={"Origin": "https://example.com"}
    )
    assert "Secure" in proxied.headers["set-cookie"]


def test_the_form_refuses_what_did_not_come_from_it(server):
    def post(headers=None, **fields):
        return server.client_for().post("/sign-in", data={"token": server.token} | fields, headers=headers)

    for refused in (post({"Sec-Fetch-Site": "cross-site"}), post(padding="x" * 5000)):
        assert (refused.status_code, refused.headers.get("set-cookie")) == (401, None)
    for elsewhere in ("//example.com", "/\\example.com", "https://example.com", "/runs\r\nX: y"):
        assert post(destination=elsewhere).headers["location"] == "/"
