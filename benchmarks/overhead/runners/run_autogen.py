import common
from autogen_agentchat.agents import AssistantAgent
from autogen_core import CancellationToken
from autogen_core.tools import FunctionTool
from autogen_ext.models.openai import OpenAIChatCompletionClient


async def build(url, model, cap):
    info = {
        "vision": False,
        "function_calling": True,
        "json_output": False,
        "structured_output": False,
        "family": "unknown",
    }
    llm = OpenAIChatCompletionClient(model=model, base_url=url, model_info=info)
    tool = FunctionTool(common.add, "Add two integers.")

    def new():
        settings = {"max_tool_iterations": cap or 1, "model_client_stream": common.streamed(model)}
        return AssistantAgent("adder", llm, tools=[tool], system_message=common.SYSTEM, **settings)

    idle = [new()]  # agents hold their history, so each concurrent run needs its own

    async def run():
        agent = idle.pop() if idle else new()
        output = await agent.run(task=common.PROMPT)
        await agent.on_reset(CancellationToken())
        idle.append(agent)
        return output.messages[-1].content

    return run


common.main(build)
