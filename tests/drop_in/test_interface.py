from types import SimpleNamespace
from unittest.mock import Mock, patch

import pytest

import patternry
from agent_patterns import BaseAgent, MultiAgentBase, patterns
from agent_patterns.patterns.lats_agent import TreeNode
from patternry import Limits, MemoryStore, ModelError
from patternry.testing import FakeProvider, ScriptedModel
from tests.drop_in.helpers import PROGRAMS, StandIn, build

STATE_KEYS = {
    "ReActAgent": "input thought action observation intermediate_steps final_answer iteration_count max_iterations",
    "ReflectionAgent": "input_task initial_output reflection refined_output needs_refinement final_answer "
    "reflection_cycle max_reflection_cycles",
    "PlanAndSolveAgent": "input_task plan current_step_index step_results plan_done final_result",
    "ReflexionAgent": "max_trials evaluation reflection_memory final_answer task current_trial solution success",
    "LLMCompilerAgent": "final_answer task execution_plan tool_results dependencies_met",
    "REWOOAgent": "final_answer task plan observations evidence",
    "LATSAgent": "current_node best_path final_answer task tree",
    "SelfDiscoveryAgent": "selected_modules adapted_modules reasoning_plan final_answer task "
    "reasoning_results current_step",
    "STORMAgent": "topic outline questions final_report perspectives retrieved_info section_content",
}
RELEASE_ROLES = {
    "LLMCompilerAgent": "thinking documentation",
    "REWOOAgent": "thinking",
    "LATSAgent": "thinking documentation",
}
each_class = pytest.mark.parametrize("name", PROGRAMS)


@each_class
def test_the_example_program_runs_over_http(name, monkeypatch):
    (roles, arguments), model = PROGRAMS[name], StandIn(name)
    with FakeProvider(lambda request: model.reply(request.messages[0].text, request.messages[1].text)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "key")
        config = {"provider": "OpenAI", "model_name": "gpt-4", "temperature": 0.7}
        agent = getattr(patterns, name)(llm_configs=dict.fromkeys(roles.split(), config), **arguments)
        assert agent._llm_cache == {}
        assert agent.run("The task").startswith("The answer.")
    assert [key for key in STATE_KEYS[name].split() if agent.state.get(key) in (None, "", {})] == []


@pytest.mark.parametrize(("name", "roles"), RELEASE_ROLES.items())
def test_the_releases_roles_work_too(name, roles):
    assert build(name, roles=roles)[0].run("job") == "The answer."


@each_class
def test_the_native_agent_takes_limits_and_resumes(name):
    agent, model = build(name)
    assert type(agent.native).__mro__[1].__name__ in patternry.__all__
    store = MemoryStore()
    short = agent.native.run("job", store=store, limits=Limits(model_calls=1))
    assert (short.status, len(model.requests)) == ("limit", 1)
    assert agent.native.resume(short.run_id, store=store, limits=Limits(model_calls=99)).text.startswith("The answer.")


@each_class
def test_hooks_see_the_answer_and_a_401_on_the_last_call_is_never_one(name):
    events = []

    class Hooked(getattr(patterns, name)):
        on_start = on_finish = on_error = lambda self, value: events.append(value)

    agent, model = build(name, kind=Hooked)
    assert list(agent.stream("job")) == events[1:]
    last, denied = model.calls[-1][0], ModelError("key revoked", status=401)
    with pytest.raises(ModelError, match="key revoked") as caught:
        build(name, {last: denied}, kind=Hooked)[0].run("job")
    assert events[::2] == ["job", "job"]
    assert events[-1] is caught.value


@each_class
def test_replies_with_no_markers_still_end_in_text(name):
    roles, arguments = PROGRAMS[name]
    agent = getattr(patterns, name)(dict.fromkeys(roles.split(), ScriptedModel(lambda request: "Hmm.")), **arguments)
    assert "Hmm." in agent.run("job")


@each_class
def test_a_patched_get_llm_is_used(name):
    model = StandIn(name)
    llm = Mock(invoke=lambda messages: SimpleNamespace(content=model.reply(*(turn.content for turn in messages))))
    agent = getattr(patterns, name)({}, **PROGRAMS[name][1])
    with patch.object(agent, "_get_llm", return_value=llm):
        assert agent.run("job").startswith("The answer.")


@pytest.mark.parametrize(
    ("configs", "kind", "text"),
    [
        ({}, ValueError, "No configuration found for role 'thinking'"),
        ({"thinking": {"provider": "openai"}}, KeyError, "model_name"),
        ({"thinking": {"model_name": "x"}}, ValueError, "Unsupported provider"),
        ({"thinking": {"provider": "nobody", "model_name": "x"}}, ValueError, "Unsupported provider"),
    ],
)
def test_a_wrong_configuration_is_an_error_at_first_use(configs, kind, text):
    agent = patterns.ReActAgent(configs)
    with pytest.raises(kind, match=text):
        agent.run("job")


def test_the_graph_is_out_of_scope_and_says_so():
    agent, _ = build("ReActAgent")
    with pytest.raises(AttributeError, match="no LangGraph"):
        agent.graph.invoke({})
    agent.graph = None
    with pytest.raises(ValueError, match="Graph has not been built"):
        agent.run("job")


class Own(MultiAgentBase):
    def build_graph(self):
        self.graph = "built"

    def run(self, input_data):
        messages = [SimpleNamespace(type="system", content=self._load_prompt("Mine")["system"]), ("human", input_data)]
        return self._get_llm("thinking").invoke(messages).content

    def coordinate(self, task):
        return self.get_agent("helper").run(task)


def test_an_agent_of_ones_own_gets_models_prompts_and_sub_agents():
    model = ScriptedModel(["Hello."])
    agent = Own({}, {"thinking": model}, prompt_overrides={"Mine": {"system": "Greet."}})
    assert (agent.graph, agent.run("Hi"), model.prompts) == ("built", "Hello.", ["Greet.\nHi"])
    agent.add_agent("helper", build("ReActAgent")[0])
    assert (agent.list_agents(), agent.coordinate("job")) == (["helper"], "The answer.")
    agent.remove_agent("helper")
    with pytest.raises(KeyError):
        agent.remove_agent("helper")
    with pytest.raises(TypeError):
        BaseAgent({})


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "azure", "openrouter", "ollama"])
def test_every_provider_takes_its_settings_from_llm_configs(provider):
    config = {"model": "m", "api_key": "k", "base_url": "http://localhost:1/v1", "temperature": 0, "max_tokens": 9}
    model = patterns.ReActAgent({"thinking": {"provider": provider, "top_p": 0.25, **config}}).native.model
    assert [getattr(model, key.replace("model", "name")) for key in config] == list(config.values())
    assert "0.25" in str(model.extra)


def test_a_setting_that_nothing_reads_earns_a_warning():
    with pytest.warns(UserWarning, match="no setting colour"):
        assert patterns.ReActAgent({"thinking": {"provider": "local", "colour": "red"}}).native.model


def test_tree_nodes():
    root = TreeNode("start")
    child = TreeNode("next", "step", root)
    assert child.ucb_score() == float("inf")
    root.visits, child.visits, child.value = 10, 4, 2.0
    assert (child.average_value(), round(child.ucb_score(1), 3)) == (0.5, 1.259)
