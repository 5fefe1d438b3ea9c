"""Using the dashboard as a person does."""


def click(tab, role, name, scope=None):
    with tab.expect_navigation() as navigation:
        (scope or tab).get_by_role(role, name=name, exact=True).click()
    return navigation.value.status


def sign_in(tab, token):
    tab.get_by_label("Token").fill(token)
    return click(tab, "button", "Sign in")


def tile(tab, title):
    return tab.get_by_label(title, exact=True).locator("strong").inner_text()


def rows(scope):
    """The first line of each cell that has text."""
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim().split('\\n')[0]).filter(Boolean))"
    return scope.locator("tbody tr").evaluate_all(cells)


def listed(tab):
    return rows(tab.get_by_label("List", exact=True))


def follow(tab, scope):
    """Click the first link in `scope`."""
    with tab.expect_navigation():
        scope.get_by_role("link").first.click()
