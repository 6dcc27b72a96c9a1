"""add(a=1, b=2), as each family of open models writes it."""

ARGUMENTS = '{"a": 1, "b": 2}'
CALL = f'{{"name": "add", "arguments": {ARGUMENTS}}}'
_XML = "<function=add>\n<parameter=a>\n1\n</parameter>\n<parameter=b>\n2\n</parameter>\n</function>"
_INVOKE = '<invoke name="add">\n<parameter name="a">1</parameter>\n<parameter name="b">2</parameter>\n</invoke>'
_DEEPSEEK = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"

FORMS = {
    "hermes": f"<tool_call>\n{CALL}\n</tool_call>",
    "hermes-unclosed": f"<tool_call>{CALL}",
    "qwen-coder": f"<tool_call>\n{_XML}\n</tool_call>",
    "qwen-coder-unwrapped": _XML,
    "seed": f"<seed:tool_call>\n{_XML}\n</seed:tool_call>",
    "glm": "<tool_call>add\n<arg_key>a</arg_key>\n<arg_value>1</arg_value>\n"
    "<arg_key>b</arg_key>\n<arg_value>2</arg_value>\n</tool_call>",
    "minimax": f"<minimax:tool_call>\n{_INVOKE}\n</minimax:tool_call>",
    "llama": f'<|python_tag|>{{"name": "add", "parameters": {ARGUMENTS}}}<|eom_id|>',
    "llama-built-in": "<|python_tag|>add.call(a=1, b=2)",
    "llama-bare": f'{{"type": "function", "name": "add", "parameters": {ARGUMENTS}}}',
    "llama-function": f"<function=add>{ARGUMENTS}</function>",
    "llama-4": "<|python_start|>[add(a=1, b=2)]<|python_end|>",
    "pythonic": "[add(a=1, b=2)]",
    "lfm": "<|tool_call_start|>[add(a=1, b=2)]<|tool_call_end|>",
    "bare": CALL,
    "bare-list": f"[{CALL}]",
    "arguments-first": f'[{{"arguments": {ARGUMENTS}, "name": "add"}}]',
    "mistral": f"[TOOL_CALLS] [{CALL}]",
    "mistral-named": f"[TOOL_CALLS]add[ARGS]{ARGUMENTS}",
    "deepseek-3": _DEEPSEEK.format(f"function<｜tool▁sep｜>add\n```json\n{ARGUMENTS}\n```"),
    "deepseek-3.1": _DEEPSEEK.format(f"add<｜tool▁sep｜>{ARGUMENTS}"),
    "deepseek-3.2": f"<function_calls>\n{_INVOKE}\n</function_calls>".replace("<", "<｜DSML｜").replace(
        "｜DSML｜/", "/｜DSML｜"
    ),
    "kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.add:0"
    f"<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
    "harmony": "<|start|>assistant<|channel|>commentary to=functions.add <|constrain|>json"
    f"<|message|>{ARGUMENTS}<|call|>",
    "harmony-role": f"<|start|>assistant to=functions.add<|channel|>commentary json<|message|>{ARGUMENTS}<|call|>",
    "harmony-stripped": f"assistantcommentary to=functions.add json{ARGUMENTS}",
    "granite": f"<|tool_call|>[{CALL}]",
    "granite-20b": f"<function_call> {CALL}",
    "phi": f"functools[{CALL}]",
    "gemma-3": "```tool_code\nprint(add(a=1, b=2))\n```",
    "gemma-4": "<|tool_call>call:add{a:1,b:2}<tool_call|>",
    "function-gemma": "<start_function_call>call:add{a:1,b:2}<end_function_call>",
    "command-r": f'<|START_ACTION|>[{{"tool_call_id": "0", "tool_name": "add", "parameters": {ARGUMENTS}}}]'
    "<|END_ACTION|>",
}
