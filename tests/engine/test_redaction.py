import json
import logging

import pytest
from pydantic import BaseModel, field_validator

from enactor import Agent, Net, Scripted, ToolError, call, take, tool
from enactor.engine.errors import describe
from enactor.engine.redaction import hide_credentials

URL = "postgresql://shop:Tr0ub4dor@db.test/shop"

# Each `~` stands for the secret, and for the mark that replaces it.
FORMS = [
    "no route to postgresql://~@db.test:5432/shop, giving up",
    "Client error '401' for url 'https://api.test/v1?city=Oslo&api_key=~&units=si'",
    "Max retries exceeded with url: /v1?key=~ (Caused by None)",
    "https://blob.test/a?sv=2024&sig=~",
    "https://s3.test/a?X-Amz-Signature=~&X-Amz-Expires=60",
    "for url 'https://api.test/?access_token=~'",
    "host=db.test password=~ dbname=shop",
    "host=db.test password = '~' dbname=shop",
    "Server=db.test;Uid=sa;Pwd=~;Encrypt=yes",
    "AccountName=shop;AccountKey=~;EndpointSuffix=core.test",
    "Settings(user='shop', db_password='~', port=5432)",
    "PGPASSWORD=~ psql",
    "cannot parse shop:~@db.test:5432",
    "Authorization: Bearer ~\nAccept: */*",
    "X-Auth-Token: ~\nAccept: */*",
    "https://api.test/?next=ftp%3A%2F%2F~%40host.test",
    "Proxy-Authorization: Basic ~",
    "{'Cookie': '~'}",
    "{'Authorization': '~', 'Accept': '*/*'}",
    "[(b'x-api-key', b'~'), (b'accept', b'*/*')]",
    '{"client_secret":"~","scope":"read"}',
    r'body was "{\"password\": \"~\", \"user\": \"ann\"}"',
    "Command '['deploy', '--token', '~', '--fast']' returned 1",
    "Command '['mysql', '-uroot', '-p~', 'shop']' returned 1",
    "jdbc:oracle:thin:scott/~@db.test:1521:shop",
    "<user>ann</user><password>~</password>",
    "x-functions-key: ~",
    r"Illegal header value b'~\n'",
    r"return character(s) in header value: ' ~'",
    "Command 'curl -u ann:~ https://api.test' returned 1",
]


@pytest.mark.parametrize("secret", ["swordfish", "Zx81-qL_0p.9"])
@pytest.mark.parametrize("form", FORMS)
def test_a_credential_is_hidden_and_the_rest_is_kept(form, secret):
    hidden = form.replace("~", "[hidden]")
    assert hide_credentials(form.replace("~", secret)) == hidden
    assert hide_credentials(hidden) == hidden


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("redis://~@cache.test/0", ":p@ss/w#rd?"),
        ("password='~' host=db", r"two \' words"),
        ("host=db password=~ port=1", "a&b;c,d"),
        ("Uid=sa;Password=~;Encrypt=yes", "two words"),
        ("Uid=sa;PWD=~;Encrypt=yes", "{a;b}"),
        ("X-Api-Key: ~ was refused", "hunter22"),
        ("Authorization: SSWS ~ was refused", "00Qx-hunter22"),
        ("Authorization: OAuth ~\nHost: a", 'oauth_nonce="1", oauth_signature="swordfish"'),
        ("Authorization: Digest ~", 'username="ann", response="6629fae4"'),
        ("Authorization: Splunk ~", "b5a7-9aad"),
        ("[('city', 'Oslo'), ('api_key', '~')]", "hunter22"),
        ("get(url, auth=~, timeout=5)", "('ann', 'swordfish')"),
        ("~ has expired", "hf_" + "madeup" * 6),
        ("Cookie: ~\nHost: a", "theme=dark; sid=abc"),
        ("Illegal header value b'Bearer ~\\n'", "abc.def-123"),
        ("https://api.test/?k=~&page=2", "9f8e7d6c5b4a39281706"),
        ("The key ~ has expired.", "9f8e7d6c5b4a39281706"),
        ("Incorrect API key provided: ~.", "sk-" + "made-up-" * 3),
        ("404 for https://hooks.slack.com/services/~", "T0/B0/madeup"),
        ("-----BEGIN PRIVATE KEY-----~-----END PRIVATE KEY-----", "\nbWFkZSB1cA==\n"),
    ],
)
def test_an_awkward_credential_is_hidden_whole(form, secret):
    assert hide_credentials(form.replace("~", secret)) == form.replace("~", "[hidden]")


@pytest.mark.parametrize(
    "text",
    [
        "404 for url 'https://api.test:8443/@ann/orders?city=Oslo&since=2024-01-01T00:00:00Z&page=2'",
        "https://api.test/?id=123e4567-e89b-12d3-a456-426614174000&mail=ann@shop.test",
        'password authentication failed for user "shop"',
        "- password: required, but missing\n- token: Input should be a valid string",
        "Unexpected token: '}' at line 3",
        "Missing secret: STRIPE_API_KEY",
        "max_tokens=4096 is over the limit; sort_key='name', password=None, token=''",
        "Basic authentication is off. The bearer token has expired. Authorization: required",
        "duplicate key value violates a constraint. Key (id)=(17) exists.",
        "missing fields ['password', 'email']",
        "write to mailto:ann@shop.test, or clone git@host.test:shop/app",
        "Pass api_key= or set the variable, as in api_key=...",
        "Write it as postgresql://USER:PASSWORD@HOST/DATABASE",
        "Authorization: required for this route, see hf_hub_download_with_a_very_long_name",
        "if token == expected: pass",
    ],
)
def test_an_ordinary_message_is_left_alone(text):
    assert hide_credentials(text) == text


@pytest.mark.parametrize(
    "piece",
    [
        *("a", "://", "://a:", "a:", "=a:", "?a", "&a=", "token", "token:", "pwd={", ";pwd=", "-", "\\", "eyJ", " "),
        *("mysql ", "auth=(", "token>", ":thin:a/", "('token', '", "header value '"),
    ],
)
def test_a_long_text_is_scrubbed_in_linear_time(piece):
    """In quadratic time, this would run into the limit on a test."""
    assert hide_credentials(f"{piece * (100_000 // len(piece))}\n\n{URL}").endswith("//[hidden]@db.test/shop")


def test_the_cut_of_a_long_text_leaves_no_half_of_a_password():
    assert "Tr0" not in describe(ToolError("x" * (10_000 - URL.index("dor")) + URL))


def fail(*_):
    raise ValueError(f"cannot use {URL}")


def test_what_a_tool_or_a_hook_raises_leaks_nowhere(tmp_path, caplog):
    def refuse():
        raise ToolError(f"cannot use {URL}")

    tools = [tool(lambda: fail(), name="a"), tool(refuse, name="b"), tool(lambda: "", name="c", risky=refuse)]
    model = Scripted([[call("a"), call("b"), call("c")], "Done."])
    agent = Agent(model, tools=tools, db=tmp_path / "store.db")
    agent.on("created")(fail)
    with caplog.at_level(logging.DEBUG, "enactor"):
        run = agent.run("Go.")
    run.export(tmp_path / "run.jsonl")
    assert [each.text.endswith("//[hidden]@db.test/shop") for each in run.dialog[2].results] == [True] * 3
    assert "Traceback" in caplog.text and "[hidden]@db.test" in caplog.text
    assert "Tr0ub4dor" not in caplog.text + (tmp_path / "run.jsonl").read_text()
    assert "Tr0ub4dor" not in json.dumps([vars(each) for each in caplog.records], default=repr)
    assert "Tr0ub4dor" not in tool(lambda: "", name="d", preview=lambda: fail()).prepare({}).preview()


@pytest.mark.parametrize("where", ["guard", "body", "driver"])
def test_what_a_nets_code_raises_is_stored_without_its_credential(where, tmp_path):
    net = Net("leaky", db=tmp_path / "store.db")
    jobs = net.place("jobs", int)

    @net.transition(guard=lambda job: where != "guard" or fail(), role="clerk" if where == "driver" else None)
    def work(job: int = take(jobs)):
        fail()

    if where == "driver":
        net.driver("clerk")(lambda job: fail())
    net.run(jobs(1)).export(tmp_path / "run.jsonl")
    stored = (tmp_path / "run.jsonl").read_text()
    assert "//[hidden]@db.test" in stored and "Tr0ub4dor" not in stored


def test_what_an_answers_validator_raises_is_hidden_from_the_model():
    class Order(BaseModel):
        number: int

        @field_validator("number")
        @classmethod
        def exists(cls, number):
            if number == 1:
                raise ValueError(f"not found in {URL}")
            return number

    run = Agent(Scripted(['{"number": 1}', '{"number": 2}']), output=Order).run("Which?")
    assert run.answer.number == 2
    assert "not found in postgresql://[hidden]@db.test/shop" in run.dialog[2].text


@pytest.mark.parametrize("result", [OSError(URL), ["paid", OSError(URL)]])
def test_an_exception_that_a_tool_returns_is_hidden_too(result):
    """As `asyncio.gather(..., return_exceptions=True)` gives them."""

    @tool
    def pay():
        """Pay."""
        return result

    run = Agent(Scripted([call("pay"), "Done."]), tools=[pay]).run("Pay")
    assert "postgresql://[hidden]@db.test/shop" in run.dialog[2].results[0].text
