"""With OpenAI as its provider, Codex searches the web by a call of its own, which goes through the gateway too."""

import pytest

import evalcore
from tests.support.agents import write_files
from tests.support.model_server import KEY, Call, Say, sequence
from tests.support.suites import make_skill


@pytest.mark.parametrize("policy", ["allow_all", "deny_all"])
def test_an_isolated_codex_searches_only_with_a_network(tmp_path, home, model, bubblewrap, policy):
    config = f'openai_base_url = "{model.url}/v1"\n'
    write_files(home, {".codex/auth.json": {"OPENAI_API_KEY": KEY}, ".codex/config.toml": config})
    searches = []
    model.routes["/v1/alpha/search"] = lambda body: searches.append(body) or {"output": "High tide is at six."}
    model.script = sequence(Call("web__run", {"search_query": [{"q": "tides"}]}), Say("AHOY"))
    skill = make_skill(tmp_path, engine={"name": "codex"}, environment=bubblewrap.settings | {"network_policy": policy})
    assert evalcore.run(skill).arms["with_skill"].passed == 1
    found = "High tide" in model.requests[-1].tool_results[-1]
    assert (found, b"tides" in b"".join(searches)) == (policy == "allow_all",) * 2
