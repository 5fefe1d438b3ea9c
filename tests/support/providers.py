"""A strict stand-in for each provider: it refuses what the vendor documents, or is reported, to refuse.

The script is written as for `ScriptedModel`, whichever API a request uses. `received` holds the requests as
they were sent, and `refused` the complaints.
"""

import hashlib
import json
import re
from functools import cache

from tests.support.model import Http, Request, ScriptedModel

KEY = "key-of-the-stand-in"
# What each stand-in says of every call: 1,000 tokens in, of which 600 read from the cache, and 100 out.
# OpenAI and Anthropic also write 300 to the cache.
_DETAILS = {"cached_tokens": 600, "cache_write_tokens": 300}


class Refused(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def demand(condition, message, status=400):
    if not condition:
        raise Refused(message, status)


def known(fields, allowed, where="body"):
    for name in fields.keys() - set(allowed):
        raise Refused(f"Unknown parameter: '{name}' in {where}.")


def signed(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def check_schema(schema, forbidden=("allOf", "not", "default")):
    """The rules of strict output."""
    for keyword in schema.keys() & set(forbidden):
        raise Refused(f"Invalid schema: '{keyword}' is not permitted.")
    if properties := schema.get("properties"):
        demand(schema.get("additionalProperties") is False, "Invalid schema: 'additionalProperties'.")
        demand(set(schema["required"]) == set(properties), "Invalid schema: every key must be 'required'.")
    inner = [*(properties or {}).values(), *schema.get("anyOf", ()), *schema.get("$defs", {}).values()]
    for part in filter(None, [*inner, schema.get("items")]):
        check_schema(part, forbidden)


def check_results(messages):
    """Each tool call is answered once, before any other turn."""
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            demand(message["tool_call_id"] in waiting, "A result answers no call of the turn before it.")
            waiting.remove(message["tool_call_id"])
        else:
            demand(not waiting, "A call has no result.")
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
    demand(not waiting, "A call has no result.")


def chat_call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


class StandIn(ScriptedModel):
    def __init__(self, provider):
        super().__init__()
        self.provider, self.received, self.refused = provider, [], []

    @property
    def env(self):
        names = {"azure": "deployment", "ollama": "qwen3:8b"}
        chosen = {"GITHARNESS_MODEL": names[self.provider]} if self.provider in names else {}
        return chosen | {
            "GITHARNESS_PROVIDER": self.provider,
            "GITHARNESS_BASE_URL": self.url,
            "GITHARNESS_API_KEY": KEY,
        }

    def answer(self, request):
        self.received.append(request)
        apis = {"/v1/chat/completions": self._chat}
        if self.provider in ("openai", "azure"):
            apis["/v1/responses"] = self._responses
        if self.provider == "anthropic":
            apis["/v1/messages"] = self._messages
        try:
            demand(request.path in apis, "Not found.", 404)
            demand(request.headers.get("authorization") == f"Bearer {KEY}", "Incorrect API key.", 401)
            return apis[request.path](request)
        except Refused as refusal:
            self.refused.append(str(refusal))
            body = {"type": "error", "error": {"type": "invalid_request_error", "message": str(refusal)}}
            return Http(refusal.status, [body] if self.provider == "gemini" else body)

    def _ask_script(self, request, messages, tool_choice=None):
        """The scripted reply with its message and whether that was cut off. No message if it is an error."""
        check_results(messages)
        body = request.body | {"messages": messages, "tool_choice": tool_choice}
        reply = self.scripted(Request(request.path, request.headers, body))
        if reply.status != 200:
            return reply, None, False
        [choice] = reply.body["choices"]
        return reply, choice["message"], choice["finish_reason"] == "length"

    def _chat(self, request):
        body, messages = request.body, request.body["messages"]
        turns = [message for message in messages if message["role"] == "assistant"]
        effort, kind = body.get("reasoning_effort"), body.get("response_format", {}).get("type")
        demand("tools" in body or "tool_choice" not in body, "'tool_choice' needs 'tools'.")
        demand(kind != "json_object" or "json" in request.text.lower(), "The prompt must contain 'json'.")
        if kind == "json_schema":
            forbidden = ("allOf", "not", "$ref") if self.provider == "gemini" else ("allOf", "not")
            check_schema(body["response_format"]["json_schema"]["schema"], forbidden)
        thinks, extra, call_extra = effort not in (None, "none"), {}, {}
        match self.provider:
            case "deepseek":
                thinks = body.get("thinking", {}).get("type") != "disabled"
                demand(kind != "json_schema", "This response_format type is unavailable now.")
                demand(effort in (None, "low", "high", "max"), "reasoning_effort: unknown variant.")
                for turn in turns if thinks and "tools" in body else ():
                    demand("reasoning_content" in turn, "The reasoning_content must be passed back.")
                extra = {"reasoning_content": "Hm."} if thinks else {}
            case "gemini":
                demand(effort != "none", "Thinking cannot be turned off for this model.")
                demand(not (kind and "tools" in body), "Function calling with a response mime type.")
                call_extra = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
                for turn in turns:
                    known(turn, ("role", "content", "tool_calls", "extra_content"), "a message")
                    for call in turn.get("tool_calls", [])[:1]:
                        demand("extra_content" in call, "Function call is missing a thought_signature.")
            case "openrouter":
                extra = {"reasoning_details": [{"type": "reasoning.text", "text": "Hm."}]} if thinks else {}
                for turn in turns if thinks else ():
                    demand("reasoning_details" in turn, "The reasoning_details must be preserved.")
            case "ollama":
                demand(effort in (None, "none", "low", "medium", "high"), "invalid reasoning value")
                extra = {"reasoning": "Hm."} if thinks else {}
            case "anthropic":
                demand(
                    body.get("thinking", {}).get("type") != "adaptive", "Adaptive thinking is not available."
                )
                demand(kind != "json_object", "response_format.type: Input should be 'json_schema'")
            case "openai" | "azure":
                demand("max_tokens" not in body, "Unsupported parameter: 'max_tokens'.")
                demand(effort != "none", "Unsupported value: 'reasoning_effort' does not support 'none'.")
                demand("tools" not in body, "Function tools with reasoning_effort are not supported.")
        reply, message, _ = self._ask_script(request, messages, body.get("tool_choice"))
        if message:
            message |= extra
            for call in message.get("tool_calls", [])[:1]:
                call |= call_extra
            details = {"prompt_tokens_details": {"cached_tokens": 600}}
            reply.body["usage"] = {"prompt_tokens": 1000, "completion_tokens": 100} | details
        return reply

    def _responses(self, request):
        body = request.body
        known(body, _sdk_fields("openai"))
        demand("temperature" not in body, "Unsupported parameter: 'temperature'.")
        if self.provider == "azure":  # a deployment of a model that writes little and does not reason
            limit = body["max_output_tokens"]
            demand(
                limit <= 16384,
                f"max_tokens is too large: {limit}. This model supports at most 16384 completion tokens, "
                f"whereas you provided {limit}.",
            )
            demand("reasoning" not in body, "Unsupported parameter: 'reasoning.effort' is not supported.")
            demand("include" not in body, "Encrypted content is not supported with this model.")
        effort = body.get("reasoning", {}).get("effort")
        demand(effort != "none", "Unsupported value: 'reasoning.effort' does not support 'none'.")
        for tool in body.get("tools", ()):
            known(tool, ("type", "name", "description", "parameters", "strict"), "a tool")
            if tool.get("strict", True):
                check_schema(tool["parameters"])
        if wanted := body.get("text", {}).get("format"):
            demand(wanted["type"] == "json_object" or wanted["name"], "Missing 'text.format.name'.")
            check_schema(wanted.get("schema", {}))
        reply, message, is_cut = self._ask_script(
            request, _from_items(body["input"]), body.get("tool_choice")
        )
        if not message:
            return reply
        number, output = len(body["input"]), []
        if self.provider == "openai":
            secret = {"encrypted_content": signed(f"rs_{number}")} if "include" in body else {}
            output.append({"type": "reasoning", "id": f"rs_{number}", "summary": []} | secret)
        if message["content"]:
            text = {"type": "output_text", "text": message["content"], "annotations": []}
            said = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
            output.append(said | {"content": [text]})
        for call in message.get("tool_calls", ()):
            output.append(
                {"type": "function_call", "id": f"fc_{call['id']}", "call_id": call["id"]} | call["function"]
            )
        return Http(
            body={
                "id": f"resp_{number}",
                "object": "response",
                "model": body["model"],
                "error": None,
                "status": "incomplete" if is_cut else "completed",
                "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
                "output": output,
                "usage": {"input_tokens": 1000, "input_tokens_details": _DETAILS, "output_tokens": 100},
            }
        )

    def _messages(self, request):
        body = request.body
        demand("anthropic-version" in request.headers, "anthropic-version: header is required")
        known(body, _sdk_fields("anthropic"))
        thinking, output = body.get("thinking", {}), body.get("output_config", {})
        is_older = "haiku-4-5" in body["model"]
        kinds = ("enabled", "disabled") if is_older else ("adaptive", "between_tools")
        demand(
            thinking.get("type") in (None, *kinds), f"thinking.type.{thinking.get('type')} is not supported."
        )
        demand(not (is_older and "effort" in output), "This model does not support the effort parameter.")
        demand(
            output.get("effort") in (None, "low", "medium", "high", "max"), "output_config.effort: unknown"
        )
        most = 64_000 if is_older else 128_000
        demand(
            body["max_tokens"] <= most,
            f"max_tokens: {body['max_tokens']} > {most}, which is the maximum allowed number of output tokens",
        )
        if thinking.get("type") == "enabled":
            demand(
                1024 <= thinking["budget_tokens"] < body["max_tokens"],
                "`max_tokens` must be greater than `thinking.budget_tokens`.",
            )
        for tool in body.get("tools", ()):
            known(tool, ("name", "description", "input_schema", "cache_control"), "a tool")
            demand(tool["input_schema"]["type"] == "object", "input_schema.type: Input should be 'object'")
        check_schema(output.get("format", {}).get("schema", {}), ("minimum", "maxLength", "maxItems"))
        demand(json.dumps(body).count('"cache_control": {') <= 4, "A maximum of 4 blocks with cache_control.")
        choice = body.get("tool_choice", {}).get("type")
        demand(choice in (None, "auto", "none"), "tool_choice: forced tool use is not supported.")
        reply, message, is_cut = self._ask_script(request, _from_blocks(body), choice)
        if not message:
            return reply
        blocks = []
        if thinking.get("type") in ("adaptive", "enabled") or not (thinking or is_older):
            signature = _signature(body, len(body["messages"]))
            blocks.append({"type": "thinking", "thinking": "", "signature": signature})
        if message["content"]:
            blocks.append({"type": "text", "text": message["content"]})
        for call in message.get("tool_calls", ()):
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
        usage = {"input_tokens": 100, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 300}
        return Http(
            body={
                "id": "msg_1",
                "type": "message",
                "role": "assistant",
                "model": body["model"],
                "content": blocks,
                "stop_reason": "max_tokens"
                if is_cut
                else "tool_use"
                if "tool_calls" in message
                else "end_turn",
                "usage": usage | {"output_tokens": 100},
            }
        )


@cache
def _sdk_fields(vendor):
    """The request's fields, as the vendor's own SDK lists them."""
    if vendor == "openai":
        from openai.types.responses.response_create_params import ResponseCreateParamsBase as Fields
    else:
        from anthropic.types.message_create_params import MessageCreateParamsBase as Fields
    return set(Fields.__annotations__)


def _from_items(items):
    messages = []
    for item, following in zip(items, [*items[1:], {}], strict=True):
        kind = item.get("type", "message")
        if kind == "reasoning":
            demand("encrypted_content" in item, "Items are not persisted when `store` is false.", 404)
            demand(item["encrypted_content"] == signed(item["id"]), "The content could not be verified.")
            demand("id" in following, "A reasoning item was provided without its required following item.")
        elif kind == "function_call":
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant"})
            call = chat_call(item["call_id"], item["name"], item["arguments"])
            messages[-1].setdefault("tool_calls", []).append(call)
        elif kind == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
        else:
            known(item, ("type", "id", "role", "status", "content"), "a message")
            text = item["content"] if isinstance(item["content"], str) else item["content"][0]["text"]
            messages.append({"role": item["role"], "content": text})
    return messages


def _signature(body, turns):
    """A thinking block is bound to all that came before it, except for cache marks and other thinking."""
    earlier = [
        {key: value for key, value in block.items() if key != "cache_control"}
        for turn in body["messages"][:turns]
        for block in turn["content"]
        if block["type"] != "thinking"
    ]
    return signed(body.get("system"), body.get("tools"), earlier)


def _from_blocks(body):
    messages = [{"role": "system", "content": block["text"]} for block in body.get("system", ())]
    demand(body["messages"][-1]["role"] == "user", "This model does not support assistant message prefill.")
    for number, turn in enumerate(body["messages"]):
        known(turn, ("role", "content"), "a message")
        demand(turn["role"] in ("user", "assistant") and turn["content"], "A message must have content.")
        texts, calls = [], []
        for block in turn["content"]:
            demand("tools" in body or not block["type"].startswith("tool"), "Tool blocks need `tools`.")
            if block["type"] == "thinking":
                known(block, ("type", "thinking", "signature"), "a thinking block")
                demand(
                    block["signature"] == _signature(body, number),
                    "Invalid `signature` in `thinking` block. It is bound to a different conversation.",
                )
            elif block["type"] == "tool_use":
                demand(re.fullmatch(r"[\w-]+", block["id"]), "tool_use.id: String should match pattern.")
                demand(isinstance(block["input"], dict), "tool_use.input: Input should be a dictionary.")
                calls.append(chat_call(block["id"], block["name"], json.dumps(block["input"])))
            elif block["type"] == "tool_result":
                demand(not texts, "tool_result blocks must come first.")
                messages.append(
                    {"role": "tool", "tool_call_id": block["tool_use_id"], "content": block["content"]}
                )
            else:
                demand(block["text"].strip(), "Text content blocks must contain non-whitespace text.")
                texts.append(block["text"])
        if texts or calls:
            messages.append({"role": turn["role"], "content": "\n".join(texts), "tool_calls": calls})
    return messages
