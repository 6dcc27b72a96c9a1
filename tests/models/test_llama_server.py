"""ReAct against a server that we did not write: llama.cpp, on its Chat, Responses and Messages routes."""

import secrets

import pytest
import xllamacpp

from patternry import ContextOverflow, Direct, Message, ModelError, ReAct, Task, ToolCall
from patternry.models.local.weights import gguf_path
from tests.models.vendors import MODELS
from tests.support import local_model

# SmolLM2's own template has no tools. With this one, llama.cpp reads and writes native calls.
TEMPLATE = """\
{%- if tools %}<|im_start|>system
Call a tool with <tool_call>{"name": NAME, "arguments": {...}}</tool_call>. Tools:
{%- for tool in tools %}
{{ tool.function | tojson }}
{%- endfor %}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ 'user' if message.role == 'tool' else message.role }}
{% if message.role == 'tool' %}<tool_response>{{ message.content }}</tool_response>
{%- else %}{{ message.content or '' }}{% endif %}
{%- for call in message.tool_calls or [] -%}
<tool_call>{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}</tool_call>
{%- endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


@pytest.fixture(scope="module")
def server():
    key, settings = secrets.token_urlsafe(), xllamacpp.CommonParams()
    settings.model.path, settings.api_keys = str(gguf_path(local_model().removeprefix("local:"))), [key]
    settings.chat_template, settings.use_jinja = TEMPLATE, True
    settings.n_ctx, settings.n_parallel, settings.verbosity = 1024, 1, 0
    settings.cpuparams.n_threads = settings.cpuparams_batch.n_threads = 1
    settings.ui = settings.warmup = False
    engine = xllamacpp.Server(settings)
    yield {"base_url": f"{engine.listening_address}/v1", "api_key": key}


@pytest.fixture(params=["chat", "responses", "anthropic"])
def model(request, server):
    return lambda **settings: MODELS[request.param]("smol", **server | settings, max_tokens=48, temperature=0)


def worked_example(a, b):
    """So small a model uses a tool only once it has seen that done."""
    return [
        ("user", f"Add {a} and {b}."),
        Message(role="assistant", calls=(ToolCall(id=f"c{a}", name="add", arguments={"a": a, "b": b}),)),
        Message(role="tool", call_id=f"c{a}", name="add", text=str(a + b)),
        ("assistant", f"The sum is {a + b}."),
    ]


def test_react_calls_a_tool_natively_and_answers_from_its_result(model, run):
    calls = []

    def add(a: int, b: int) -> int:
        """Add two integers."""
        calls.append((a, b))
        return a + b

    task = Task("Add 317 and 256.", history=[*worked_example(2, 3), *worked_example(40, 11)])
    result = run(ReAct([add], model=model()), task)
    assert (result.status, calls, result.usage.model_calls) == ("done", [(317, 256)], 2)
    assert "573" in result.text
    assert 0 < result.usage.cached_tokens < result.usage.input_tokens


def test_its_overflow_is_recognised(model):
    with pytest.raises(ContextOverflow):
        Direct(model=model()).run("word " * 2000)


def test_its_refusal_of_a_key_is_recognised(model):
    with pytest.raises(ModelError, match=r"refused the key\. Check api_key\.$"):
        Direct(model=model(api_key="wrong")).run("Hello")
