import pytest

from githarness.file_kinds import is_test, is_test_or_example


@pytest.mark.parametrize(
    "path", ["src/click/testing.py", "src/main/java/com/example/Pay.java", "mock/client.go"]
)
def test_product_code_is_not_taken_for_a_test_or_an_example(path):
    assert not is_test_or_example(path)


def test_an_example_is_not_a_test():
    assert [is_test(each) for each in ("examples/a.py", "tests/a.py", "a_test.go")] == [False, True, True]
