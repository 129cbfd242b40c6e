import re
from pathlib import Path

import pytest
import yaml

from helm.crds import FOLDER, files
from perennial import Agent, Check, PerennialError, Signal, Verifier
from perennial.documents import records
from perennial.documents.agent_definition import AgentDefinition
from perennial.documents.bundle import Bundle
from perennial.documents.kinds import KINDS
from perennial.documents.making import agent_of
from perennial.documents.secret import Secret, secrets_in
from perennial.settings import Settings
from tests.operator.keeping import KEY, document, ref

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "examples/kubernetes").glob("*.yaml"))
MANUAL = ROOT / "docs/kubernetes/resources.md"
HEAD = "apiVersion: perennial.dev/v1\nkind: {}\nmetadata: {{name: a, namespace: {}}}\nspec: "


def loaded(tmp_path, text, encoding="utf-8"):
    (file := tmp_path / "a.yaml").write_bytes(text.encode(encoding))
    return Bundle.load([file], "platform")


def test_the_crds_are_current():
    assert {file: file.read_text() for file in FOLDER.iterdir()} == files(), "Run `python -m helm.crds`."


def test_every_field_is_explained_by_kubectl_and_in_the_manual():
    manual = MANUAL.read_text()

    def check(schema, path):
        for name, field in schema.get("properties", {}).items():
            assert field.get("description"), f"{path}.{name}"
            assert re.search(rf"\b{name}\b", manual), f"{path}.{name}"
            check(field, f"{path}.{name}")
        for inner in schema.keys() & {"items", "additionalProperties"}:
            check(schema[inner], path)

    for text in files().values():
        crd = yaml.safe_load(text)["spec"]
        top = crd["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
        # docs/triggers.md
        for part in ("spec", "status") if crd["names"]["kind"] != "Trigger" else ("status",):
            check(top[part], f"{crd['names']['kind']}.{part}")


def test_the_examples_and_the_manuals_documents_load_however_they_were_saved(tmp_path):
    bundle = Bundle.load(EXAMPLES, None)
    assert {kind for kind, _ in bundle.documents} == KINDS.keys()
    joined = "---\n".join(file.read_text() for file in EXAMPLES).replace("\n", "\r\n")
    assert loaded(tmp_path, joined, "utf-16") == bundle
    assert loaded(
        tmp_path, "---\n".join(re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL))
    ).documents


def test_the_manuals_feedback_loops_are_those_that_python_gives(tmp_path):
    bundle = loaded(tmp_path, "---\n".join(re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)))
    builder, trial = (
        agent_of(bundle.documents["AgentDefinition", f"acme/{name}"], Settings.load())
        for name in ("builder", "trial")
    )
    same = Agent(
        "acme/builder",
        model="gpt-5",
        computer="web-app",
        browser=True,
        checks=Check.web_app(),
        verifier=Verifier("analyst", edits_only=True),
        drafts=3,
        signals=Signal("complaint", count=3),
    )
    assert (builder.recorded, builder.verifier, builder.thresholds) == (
        same.recorded,
        same.verifier,
        same.thresholds,
    )
    assert [(each.command, each.when) for each in builder.checks] == [
        (each.command, each.when) for each in same.checks
    ]
    assert trial.variants == {"builder": 9, "analyst": 1}


@pytest.mark.parametrize(
    ("kind", "spec", "error"),
    [
        ("KillSwitch", "{agent: }", "spec.agent: write `name`"),
        ("KillSwitch", "{agent: null}", "exactly one of agent"),
        ("KillSwitch", "{fleet: no}", "can only be true"),
        ("Budget", "{tenant: acme, usd: .inf}", "spec.usd"),
        ("Budget", "{usd: 1}", "exactly one of agent"),
        ("AgentDefinition", "{model: /a/model.gguf}", "no URL or file"),
        (
            "AgentDefinition",
            "{model: m, mcpServers: [{name: a, command: [a], env: {A: {env: hunter2}}}]}",
            "env.A",
        ),
        (
            "AgentDefinition",
            "{model: m, mcpServers: [{name: a, url: 'https://a:hunter2@example.com'}]}",
            "no password",
        ),
        ("AgentDefinition", "{instructions: a}", "exactly one of model, variants"),
        ("AgentDefinition", "{variants: [{name: b}], tools: [code]}", "put `tools` in their own"),
        ("AgentDefinition", "{model: m, signals: [{name: a}]}", "give a `count`"),
        ("AgentDefinition", "{model: m, checks: [{name: a, command: b, when: [never]}]}", "when"),
        ("Agent", "{definition: d, schedules: [{name: a, text: b, cron: '* *'}]}", "not a cron expression"),
        ("SandboxTemplate", "{from: {image: 'oci:folder'}}", "must be in a registry"),
        ("Agnet", "{}", "`kind` must be KillSwitch or"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_repeated(tmp_path, kind, spec, error):
    with pytest.raises(PerennialError, match=re.escape(error)) as raised:
        loaded(tmp_path, HEAD.format(kind, "acme") + spec)
    assert "a.yaml, from line 1" in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_names_and_secrets_belong_to_their_namespaces(tmp_path):
    template = HEAD + "{{from: {{template: base}}}}\n---\n"
    with pytest.raises(PerennialError, match="acme/a and globex/a would be one"):
        loaded(
            tmp_path,
            template.format("SandboxTemplate", "acme") + template.format("SandboxTemplate", "globex"),
        )
    secret = (
        "apiVersion: v1\nkind: Secret\nmetadata: {name: s, namespace: platform}\ndata: {value: aHVudGVyMg==}"
    )
    bundle = loaded(tmp_path, template.format("SandboxTemplate", "platform") + secret)
    assert list(bundle.documents) == [("SandboxTemplate", "a")]
    [(_, named)] = secrets_in(
        document("AgentDefinition", "a", model="m", channel={"secretUrl": ref("s")}).spec
    )
    assert bundle.secret("", named) == "hunter2"
    with pytest.raises(PerennialError, match="same namespace"):
        bundle.secret("acme", named)


def test_a_secrets_file_that_is_too_long_is_refused_and_not_cut(tmp_path):
    (file := tmp_path / "keys").write_text("a" * 8190 + "\nb")
    assert Secret(file=file).read()[-1] == "b"
    file.write_text("a" * 8190 + "\nbut this goes on")  # Cut, it would have the key "b".
    with pytest.raises(PerennialError, match="over the limit of 8,192 bytes"):
        Secret(file=file).read()


def test_sealed_secrets_open_only_for_their_own_document():
    settings = Settings.load(secrets_key=KEY)
    servers = [
        {"name": "a", "url": "https://example.com/mcp", "token": ref("s")},
        {"name": "b", "command": ["b"]},
    ]
    given = document("AgentDefinition", "acme/a", model="m", mcpServers=servers)
    secrets = {each.place: "hunter2" for _, each in secrets_in(given.spec)}
    record = records.pack(given, secrets, settings, None)
    assert records.pack(given, secrets, settings, record) is record

    opened = records.unpack(AgentDefinition, "acme/a", record, settings)
    remote, local = agent_of(opened, settings).servers
    assert (remote.headers, remote.egress) == ({"Authorization": "Bearer hunter2"}, ("public",))
    assert local.computer == "base"
    assert "hunter2" not in repr(opened) + opened.model_dump_json() + repr(record)
    redirected = record.model_copy(update={"spec": record.spec.replace("example.com", "example.org")})
    for name, other in ("globex/a", record), ("acme/a", redirected):
        with pytest.raises(PerennialError, match="does not open"):
            records.unpack(AgentDefinition, name, other, settings)
