import pytest


@pytest.fixture
def commit(project, model):
    """Commit a new file through the hooks. `reviews` on the result counts the reviews that ran."""
    made = []

    def run(where=project, **options):
        made.append(f"change{len(made)}.py")
        where.stage({made[-1]: f"value = {len(made)}\n"})
        model.finds(made[-1], f"value = {len(made)}", severity="major", title=f"Seen {made[-1]}")
        result = where.execute("git", "commit", "-m", "Change", **options)
        result.output = result.stdout + result.stderr
        result.reviews = result.output.count(f"Seen {made[-1]}")
        return result

    return run
