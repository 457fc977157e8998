"""Runs an agent of each common Python client against a server, and prints a table.

Each agent has one tool and a typed result, and is asked two questions in one conversation. Only
its base URL is changed. A run passes if the agent calls the tool, returns typed results, and each
request finds the whole prompt of the one before it in the cache. Whether the results are right is
counted apart, since that is up to the model. Tracing is off, so only the server is contacted.
"""

import argparse
import asyncio
import itertools
import secrets
import sys
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import agents
import anthropic
import openai
import pydantic
import pydantic_ai
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

MODEL = "quire"
MAX_STEPS = 6  # requests for one question
MAX_TOKENS = 256
CELSIUS = {"Oslo": 7, "Rome": 24}
QUESTIONS = [f"What is the temperature in {city}?" for city in CELSIUS]
DESCRIPTION = "Returns the temperature in a city."

City = Literal["Oslo", "Rome"]
Query = pydantic.create_model("get_temperature", __doc__=DESCRIPTION, city=(City, ...))
Weather = pydantic.create_model("Weather", city=(City, ...), celsius=(int, ...))


@dataclass
class Run:
    """One conversation, and what was seen of it."""

    url: str
    key: str
    forced: bool  # the first request for each question requires a call
    # No earlier run has left this prompt in the cache.
    instructions: str = field(
        default_factory=lambda: f"Session {secrets.token_hex(4)}. Use the tool, then answer."
    )
    calls: int = 0
    results: list[Any] = field(default_factory=list)
    prompts: list[tuple[int, int]] = field(default_factory=list)  # tokens, and the cached ones

    def openai(self) -> Any:
        return openai.AsyncOpenAI(base_url=self.url + "/v1", api_key=self.key, max_retries=0)

    def anthropic(self) -> Any:
        return anthropic.AsyncAnthropic(
            base_url=self.url, api_key=self.key, max_retries=0, open_telemetry=False
        )

    def tool(self) -> Callable[[City], str]:
        def get_temperature(city: City) -> str:
            """Returns the temperature in a city."""
            self.calls += 1
            return f"It is {CELSIUS[city]} degrees Celsius in {city}."

        return get_temperature

    def requires_call(self, step: int) -> bool:
        return self.forced and step == 0

    def checks(self) -> dict[str, bool]:
        typed = len(self.results) == len(QUESTIONS) and all(
            isinstance(result, Weather) for result in self.results
        )
        pairs = list(itertools.pairwise(self.prompts))
        reused = bool(pairs) and all(cached >= before for (before, _), (_, cached) in pairs)
        return {
            "Called": self.calls > 0,
            "Typed": typed,
            "Reused": reused,
            "Passed": self.calls > 0 and typed and reused,
            "Right": typed and {r.city: r.celsius for r in self.results} == CELSIUS,
        }


async def openai_chat(run: Run) -> None:
    messages: list[Any] = [{"role": "system", "content": run.instructions}]
    async with run.openai() as client:
        for question in QUESTIONS:
            messages.append({"role": "user", "content": question})
            for step in range(MAX_STEPS):
                reply = await client.chat.completions.parse(
                    model=MODEL,
                    messages=messages,
                    tools=[openai.pydantic_function_tool(Query)],
                    tool_choice="required" if run.requires_call(step) else "auto",
                    response_format=Weather,
                )
                usage, message = reply.usage, reply.choices[0].message
                run.prompts.append((usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens))
                messages.append(message)
                for call in message.tool_calls or []:
                    result = run.tool()(call.function.parsed_arguments.city)
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
                if not message.tool_calls:
                    run.results.append(message.parsed)
                    break


async def openai_responses(run: Run) -> None:
    previous = None
    async with run.openai() as client:
        for question in QUESTIONS:
            items: list[Any] = [{"role": "user", "content": question}]
            for step in range(MAX_STEPS):
                async with client.responses.stream(
                    model=MODEL,
                    instructions=run.instructions,
                    input=items,
                    previous_response_id=previous,
                    tools=[openai.pydantic_function_tool(Query)],
                    tool_choice="required" if run.requires_call(step) else "auto",
                    text_format=Weather,
                ) as stream:
                    reply = await stream.get_final_response()
                previous, usage = reply.id, reply.usage
                run.prompts.append((usage.input_tokens, usage.input_tokens_details.cached_tokens))
                items = [
                    {
                        "type": "function_call_output",
                        "call_id": call.call_id,
                        "output": run.tool()(call.parsed_arguments.city),
                    }
                    for call in reply.output
                    if call.type == "function_call"
                ]
                if not items:
                    run.results.append(reply.output_parsed)
                    break


async def agents_sdk(run: Run) -> None:
    history: list[Any] = []
    async with run.openai() as client:
        agent = agents.Agent(
            name="Forecaster",
            instructions=run.instructions,
            model=agents.OpenAIResponsesModel(MODEL, client),
            model_settings=agents.ModelSettings(tool_choice="required" if run.forced else None),
            tools=[agents.function_tool(run.tool())],
            output_type=Weather,
        )
        for question in QUESTIONS:
            history.append({"role": "user", "content": question})
            result = await agents.Runner.run(agent, history, max_turns=MAX_STEPS)
            for usage in (reply.usage for reply in result.raw_responses):
                run.prompts.append((usage.input_tokens, usage.input_tokens_details.cached_tokens))
            run.results.append(result.final_output)
            history = result.to_input_list()


async def pydantic_agent(run: Run, api: str) -> None:
    async with run.anthropic() if api == "messages" else run.openai() as client:
        if api == "messages":
            model = AnthropicModel(MODEL, provider=AnthropicProvider(anthropic_client=client))
        else:
            kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
            model = kind(MODEL, provider=OpenAIProvider(openai_client=client))

        def settings(context: Any) -> dict[str, Any]:
            forced = run.requires_call(context.run_step - 1)
            return {"max_tokens": MAX_TOKENS} | ({"tool_choice": "required"} if forced else {})

        agent = pydantic_ai.Agent(
            model,
            instructions=run.instructions,
            tools=[run.tool()],
            output_type=Weather,
            model_settings=settings,
        )
        history: list[Any] = []
        limits = pydantic_ai.UsageLimits(request_limit=MAX_STEPS)
        for question in QUESTIONS:
            result = await agent.run(question, message_history=history, usage_limits=limits)
            for usage in (m.usage for m in result.new_messages() if m.kind == "response"):
                run.prompts.append((usage.input_tokens, usage.cache_read_tokens))
            run.results.append(result.output)
            history = result.all_messages()


async def anthropic_sdk(run: Run) -> None:
    schema = anthropic.transform_schema(Query)
    tool = {"name": Query.__name__, "description": DESCRIPTION, "input_schema": schema}
    messages: list[Any] = []
    async with run.anthropic() as client:
        for question in QUESTIONS:
            messages.append({"role": "user", "content": question})
            for step in range(MAX_STEPS):
                async with client.messages.stream(
                    model=MODEL,
                    max_tokens=MAX_TOKENS,
                    system=run.instructions,
                    messages=messages,
                    tools=[tool | {"strict": True}],
                    tool_choice={"type": "any" if run.requires_call(step) else "auto"},
                    output_format=Weather,
                    cache_control={"type": "ephemeral"},
                ) as stream:
                    reply = await stream.get_final_message()
                usage = reply.usage
                computed = usage.input_tokens + usage.cache_creation_input_tokens
                cached = usage.cache_read_input_tokens
                run.prompts.append((computed + cached, cached))
                messages.append({"role": "assistant", "content": reply.content})
                results = [
                    {
                        "type": "tool_result",
                        "tool_use_id": call.id,
                        "content": run.tool()(call.input["city"]),
                    }
                    for call in reply.content
                    if call.type == "tool_use"
                ]
                if not results:
                    run.results.append(reply.parsed_output)
                    break
                messages.append({"role": "user", "content": results})


CLIENTS: dict[str, Callable[[Run], Awaitable[None]]] = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "openai-agents": agents_sdk,
    "pydantic-ai-chat": partial(pydantic_agent, api="chat"),
    "pydantic-ai-responses": partial(pydantic_agent, api="responses"),
    "pydantic-ai-messages": partial(pydantic_agent, api="messages"),
    "anthropic": anthropic_sdk,
}


async def check(name: str, run: Run) -> dict[str, bool]:
    try:
        await CLIENTS[name](run)
    except Exception as error:  # Each client has errors of its own.
        print(f"{name}: {type(error).__name__}: {str(error)[:300]}", file=sys.stderr)
    checks = run.checks()
    if not checks["Passed"]:
        print(f"{name}: {run.calls} calls, {run.results}, tokens {run.prompts}", file=sys.stderr)
    return checks


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="the server's, such as http://127.0.0.1:8080")
    parser.add_argument("--api-key", default="none")
    parser.add_argument("--runs", type=int, default=5, help="of each client, at once")
    parser.add_argument("--force", action="store_true", help="require a call for each question")
    parser.add_argument("--only", nargs="+", choices=CLIENTS, default=list(CLIENTS))
    args = parser.parse_args()
    agents.set_tracing_disabled(True)
    pydantic_ai.Agent.instrument_all(False)

    columns = list(Run("", "", False).checks())
    print("| Client | " + " | ".join(columns) + " |\n|---|" + "---|" * len(columns))
    failed = False
    for name in args.only:
        runs = [Run(args.url.rstrip("/"), args.api_key, args.force) for _ in range(args.runs)]
        outcomes = await asyncio.gather(*(check(name, run) for run in runs))
        counts = Counter(column for checks in outcomes for column in columns if checks[column])
        cells = " | ".join(f"{counts[column]}/{args.runs}" for column in columns)
        print(f"| {name} | {cells} |", flush=True)
        failed |= counts["Passed"] < args.runs
    return int(failed)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
