import pytest

from enactor.drivers.http_common.credentials import scrub, secrets_in

URL = "https://me:p%40ss@box.test/v1?key=query%2Bsecret&v=1"


@pytest.mark.parametrize(
    "quoted", ["p%40ss", "p@ss", "bWU6cEBzcw==", "query%2Bsecret", "query+secret", "Bearer in-a-header", "in-a-header"]
)
def test_a_secret_is_hidden_in_each_of_its_forms_and_a_short_value_is_left(quoted):
    secrets = secrets_in(URL, {"Authorization": "Bearer in-a-header", "X-Version": "2"})
    assert scrub(f"{quoted} is wrong for 1 and 2", secrets) == "[hidden] is wrong for 1 and 2"


def test_a_user_with_no_password_is_hidden_as_a_header_carries_it():
    assert scrub("Basic dG9rZW46", secrets_in("https://token@box.test", {})) == "Basic [hidden]"
