"""An MCP server over stdio that counts its calls. It needs no SDK, so it starts at once."""

import json
import os
import sys
import time

NAMES = ("count", "tally", "crash")
calls = 0

for line in sys.stdin:
    request = json.loads(line)
    method, parameters = request.get("method"), request.get("params", {})
    if "id" not in request:
        continue
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "counter", "version": "1"}}
        answer = {"result": {"protocolVersion": parameters["protocolVersion"], **about}}
    elif method == "tools/list":
        answer = {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES]}}
    elif method != "tools/call":
        answer = {"error": {"code": -32601, "message": "Method not found"}}
    else:
        if parameters["name"] == "crash":
            os._exit(1)
        calls += 1
        answer = {"result": {"content": [{"type": "text", "text": f"call {calls}"}]}}
        answer["result"] |= {"structuredContent": {"calls": calls}} if parameters["name"] == "tally" else {}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)

time.sleep(60 if "stubborn" in sys.argv else 0)
