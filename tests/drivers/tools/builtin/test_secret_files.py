import pytest

from enactor import Agent, Scripted, call, workspace_tools

PRIVATE_KEY = "-----BEGIN PRIVATE KEY-----\n" + "madeup" * 10


def put(root, name, text="A=madeup\n"):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(text)


def asks(model, path):
    reading = model.tools["read_file"].prepare({"path": path}).risky
    assert model.tools["grep"].prepare({"path": path, "pattern": "."}).risky == reading
    return reading


@pytest.mark.parametrize(
    "name",
    [
        *(".env", ".ENV", "api/.env.production", "prod.env", ".envrc", "id_ed25519", "tls/server.key", ".ssh/deploy"),
        *(".aws/credentials", ".kube/config", ".docker/config.json", ".npmrc", ".pypirc", ".netrc", ".pgpass"),
        *(".cargo/credentials.toml", ".config/gcloud/credentials.db", ".git-credentials", "terraform.tfstate"),
        *(".envrc.local", ".env~", "prod.env.bak", "server.key.old", ".huggingface/token", "ann_accessKeys.csv"),
        *(".kaggle/kaggle.json", ".databrickscfg", "kubeconfig.yaml", ".bundle/config", ".sbt/.credentials"),
    ],
)
async def test_a_well_known_file_needs_approval_and_grep_says_that_it_passed_over_it(name, root, model):
    put(root, name)
    assert asks(model, name) and asks(model, str(root / "x" / ".." / name))
    found = await model.call("grep", pattern="A=")
    assert found == f"[{name} was not searched: it holds credentials. Naming it needs approval.]"


@pytest.mark.parametrize("name", [".env.example", "id_rsa.pub", "environment.py", ".env/lib/a.py", "credentials.py"])
async def test_a_harmless_file_needs_none(name, root, model):
    put(root, name, 'HEADER = "-----BEGIN PRIVATE KEY-----"\n')
    assert not asks(model, name)
    assert (await model.call("grep", pattern="HEADER")).startswith(f"{name}:1:")


async def test_links_and_keys_with_harmless_names_are_found_out(root, model):
    put(root, "api/.env")
    put(root, "settings")
    put(root, ".npmrc")
    put(root, "deploy", PRIVATE_KEY)
    put(root, "project-1234.json", repr({"private_key": PRIVATE_KEY}))
    (root / "notes").symlink_to("api/.env")
    (root / ".env").symlink_to("settings")
    (root / "copy").hardlink_to(root / ".npmrc")
    for name in ("notes", ".env", "settings", "copy", "deploy", "project-1234.json"):
        assert asks(model, name), name
    assert "madeup" not in await model.call("grep", pattern=".")


def test_a_preview_shows_the_change_and_nothing_that_the_file_holds(root, model):
    put(root, ".env", "A=madeup\nDEBUG=0\n")
    edit = model.preview("edit_file", path=".env", old_string="DEBUG=0", new_string="DEBUG=1")
    write = model.preview("write_file", path=".env", content="DEBUG=1\n")
    assert edit.endswith("-DEBUG=0\n+DEBUG=1") and write.endswith("is not shown.]\n+DEBUG=1")
    assert "madeup" not in edit + write


def test_it_is_read_once_approved_and_refused_where_nobody_can_be_asked(root, tmp_path):
    put(root, ".env")
    tools = [each for each in workspace_tools(root) if each.read_only]

    def run_on(net):
        model = Scripted([call("read_file", path=".env"), "Done."])
        return Agent(model, tools=tools, net=net, db=tmp_path / "store.db").run("Go.")

    gated = run_on("gate")
    gated.waiting[0].approve()
    assert gated.wait().dialog[2].results[0].text == "1\tA=madeup"
    assert "has no approval" in run_on("react").dialog[2].results[0].text
