"""Model calls and prompt tokens of nine patterns on one scripted task: agent-patterns 0.2.4, our drop-in, and ours.

The replies are scripted to take each pattern the same way in all three, so the counts show what the prompts and the
control flow cost, and nothing about the quality of answers. agent-patterns is installed in an environment of its own
under $VENVS (default: .tools/bench). Its wheel lacks its prompts, so they are taken from its source distribution.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

PEER = Path(os.environ.get("VENVS") or Path(__file__).resolve().parent.parent / ".tools" / "bench") / "agent_patterns"
UV = os.environ.get("UV", "uv")
TOKENIZER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
TASK = "How many chains and saddles are in stock?"
ANSWER = "There are 37 chains and 12 saddles."
DRAFT, CRITIQUE, LESSON = "There are 37 chains.", "It is incomplete: the saddles are missing.", "Count both parts."
STEPS, FINDINGS = ["Count the chains.", "Count the saddles."], ["37 chains", "12 saddles"]


def search(query: str) -> str:
    """Look up the stock of a part."""
    return FINDINGS["saddle" in query]


def by_part(template):
    return [template.replace("PART", part) for part in ("chains", "saddles")]


ROLES = "thinking planning execution reflection documentation synthesis evaluation"
TOOLS = {"tools": {"search": search}}
INTERFACE = {
    "ReActAgent": (
        TOOLS,
        {
            "ThoughtStep": [
                *by_part("Thought: Look.\nAction: search\nAction Input: PART"),
                f"Thought: Both are known.\nAction: Final Answer\nAction Input: {ANSWER}",
            ]
        },
    ),
    "ReflectionAgent": ({}, {"Generate": [DRAFT], "Reflect": [CRITIQUE], "Refine": [ANSWER]}),
    "PlanAndSolveAgent": (
        {},
        {"PlanStep": [f"1. {STEPS[0]}\n2. {STEPS[1]}"], "ExecuteStep": FINDINGS, "AggregateStep": [ANSWER]},
    ),
    "ReflexionAgent": (
        {},
        {
            "PlanWithMemory": ["Count."],
            "Execute": [DRAFT, ANSWER],
            "Evaluate": [f"FAILURE: {CRITIQUE}", "SUCCESS"],
            "ReflectOnTrial": [LESSON],
            "GenerateFinal": [ANSWER],
        },
    ),
    "LLMCompilerAgent": (
        TOOLS,
        {
            "PlanGraph": ["\n\n".join(by_part('NODE: PART\nTOOL: search\nARGS: {"query": "PART"}\nDEPENDS_ON: []'))],
            "Synthesize": [ANSWER],
        },
    ),
    "REWOOAgent": (
        TOOLS,
        {
            "WorkerPlan": [
                "\n\n".join(["PLAN: Look.", *by_part('SOLVER: PART\nTOOL: search\nPARAMS: {"query": "PART"}')])
            ],
            "WorkerIntegrate": [ANSWER],
        },
    ),
    "LATSAgent": (
        TOOLS,
        {
            "Expand": [
                "\n\n".join(f"EXPANSION {n}:\nACTION: search({part} {n})\nSTATE: Counted." for n in (1, 2, 3))
                for part in ("chains", "saddles")
            ],
            "Evaluate": [*["SCORE: 0.5"] * 3, "SCORE: 1.0"],
            "FinalOutput": [ANSWER],
        },
    ),
    "SelfDiscoveryAgent": (
        {},
        {
            "DiscoverModules": ["SELECTED: break_down_problem\nSELECTED: step_by_step"],
            "AdaptModules": ["Take one part at a time."],
            "PlanReasoning": [f"STEP 1: {STEPS[0]}\nSTEP 2: {STEPS[1]}"],
            "ExecuteStep": FINDINGS,
            "SynthesizeOutput": [ANSWER],
        },
    ),
    "STORMAgent": (
        {"retrieval_tools": {"search": search}},
        {
            "GenerateOutline": ["SECTION: Chains\nSECTION: Saddles"],
            "GeneratePerspectives": ["PERSPECTIVE: expert"],
            "GenerateQuestions": by_part("1. How many PART?"),
            "SynthesizeSection": [f"{finding} [1]." for finding in FINDINGS],
            "CompileReport": [ANSWER],
        },
    ),
}
"""Each class's arguments, and each step's replies, of which the last repeats."""


def through_interface(name, prompt_dir):
    """The prompts that a class sends, in whichever package is installed as agent_patterns."""
    from agent_patterns import patterns

    (arguments, replies), steps, prompts, loaded = INTERFACE[name], [], [], []

    def invoke(messages):
        step = next((step for step, system in loaded if system and system == messages[0].content), loaded[-1][0])
        reply = replies[step][min(steps.count(step), len(replies[step]) - 1)]
        steps.append(step)
        prompts.append("\n".join(message.content for message in messages))
        return SimpleNamespace(content=reply)

    agent = getattr(patterns, name)({role: {} for role in ROLES.split()}, prompt_dir=prompt_dir, **arguments)
    load = agent._load_prompt

    def load_and_note(step):
        loaded.append((step, (prompt := load(step))["system"]))
        return prompt

    agent._load_prompt, agent._get_llm = load_and_note, lambda role: SimpleNamespace(invoke=invoke)
    return {"answer": agent.run(TASK), "prompts": prompts}


def natively(name):
    import patternry as ours
    from patternry.testing import ScriptedModel, call

    def looks(part):
        return [{"tool": "search", "arguments": {"query": f"{part} {n}"}} for n in (1, 2, 3)] + [{"score": 5}] * 3

    verdicts = [{"feedback": CRITIQUE, "verdict": "wrong"}, {"feedback": "", "verdict": "correct"}]
    outline, questions = {"sections": ["Chains", "Saddles"]}, by_part("How many PART?")
    discovery = [{"modules": ["break_down_problem", "step_by_step"]}, {"adapted": ["Take one part at a time."] * 2}]
    agent, replies = {
        "ReActAgent": (ours.ReAct([search]), [call("search", query="chains"), call("search", query="saddles"), ANSWER]),
        "ReflectionAgent": (ours.Reflection(rounds=1), [DRAFT, {"critique": CRITIQUE, "verdict": "revise"}, ANSWER]),
        "PlanAndSolveAgent": (ours.PlanAndExecute(replans=0), [{"steps": STEPS}, *FINDINGS, ANSWER]),
        "ReflexionAgent": (ours.Reflexion(), [DRAFT, verdicts[0], LESSON, ANSWER, verdicts[1]]),
        "LLMCompilerAgent": (
            ours.LLMCompiler([search]),
            ['1. search("chains")\n2. search("saddles")\n3. join()', ANSWER],
        ),
        "REWOOAgent": (ours.ReWOO([search]), ['Plan: Look.\n#E1 = search("chains")\n#E2 = search("saddles")', ANSWER]),
        "LATSAgent": (
            ours.LATS([search], safe=True),
            [*looks("chains"), *looks("saddles"), *[{"answer": ANSWER}] * 3, verdicts[1]],
        ),
        "SelfDiscoveryAgent": (
            ours.SelfDiscover(),
            [*discovery, {"steps": STEPS}, dict(zip(STEPS, FINDINGS, strict=True)) | {"answer": ANSWER}],
        ),
        "STORMAgent": (
            ours.STORM([search], ["expert"], turns=1),
            [outline, *questions, *FINDINGS, outline, *(f"{finding} [1]." for finding in FINDINGS), ANSWER],
        ),
    }[name]
    with ScriptedModel(replies) as model:
        result = type(agent)(**{**vars(agent), "model": model}).run(TASK)
    return {"answer": result.text, "prompts": [whole(request) for request in model.requests]}


def whole(request):
    """With its tools, its earlier calls and its reply's schema, which a provider bills too."""
    data = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in request.tools
    ]
    data += [{"name": call.name, "arguments": call.arguments} for turn in request.messages for call in turn.calls]
    data += [request.schema] if request.schema else []
    return "\n".join([*(message.text for message in request.messages), *map(json.dumps, data)])


def install_peer():
    """Returns the folder of its prompts."""
    install = [UV, "pip", "install", "-q", "-p", PEER]
    subprocess.run([UV, "venv", "-q", "--allow-existing", "--python", sys.executable, PEER], check=True)
    subprocess.run([*install, "agent-patterns==0.2.4", "tokenizers<0.23"], check=True)
    source = ["--cache-dir", PEER / "source", "--no-binary", "agent-patterns", "--no-deps", "--reinstall"]
    subprocess.run([*install, *source, "agent-patterns==0.2.4"], check=True)
    return next(path.parent for path in (PEER / "source").rglob("agent_patterns/prompts/ReflectionAgent"))


def report(prompt_dir):
    """Runs in the peer's environment, with our two columns on standard input."""
    from tokenizers import Tokenizer

    tokenizer, ours = Tokenizer.from_pretrained(TOKENIZER), json.load(sys.stdin)
    print("| Class | agent-patterns 0.2.4 | Our drop-in | Our own pattern |\n|---|---|---|---|")
    for name in INTERFACE:
        cells = []
        for run in (through_interface(name, prompt_dir), *ours[name]):
            tokens = sum(len(tokenizer.encode(prompt)) for prompt in run["prompts"])
            cells.append(
                f"{len(run['prompts'])} calls, {tokens:,} tokens{'' if ANSWER in str(run['answer']) else ', no answer'}"
            )
        print(f"| {name} | {' | '.join(cells)} |")


def main():
    ours = {name: [through_interface(name, "prompts"), natively(name)] for name in INTERFACE}
    subprocess.run([PEER / "bin" / "python", __file__, install_peer()], input=json.dumps(ours), text=True, check=True)


if __name__ == "__main__":
    report(sys.argv[1]) if sys.argv[1:] else main()
