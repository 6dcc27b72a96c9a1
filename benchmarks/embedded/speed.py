"""How many tokens a second the embedded model reads and writes, alone and with every slot in use."""

import argparse
import asyncio
import time

from patternry import Message, Request
from patternry.models import LocalModel


async def rate(model, texts, max_tokens, counted):
    requests = [Request(messages=[Message(role="user", text=text)], max_tokens=max_tokens) for text in texts]
    started = time.monotonic()
    replies = await asyncio.gather(*map(model.complete, requests))
    return sum(counted(reply.usage) for reply in replies) / (time.monotonic() - started)


async def main(model):
    await model.prepare(print)
    passage = " ".join(f"Crate {number} holds apples." for number in range(25))
    await rate(model, ["Hello"], 1, lambda usage: 0)
    print(f"reads {await rate(model, [passage], 1, lambda usage: usage.input_tokens - usage.cached_tokens):.1f}")
    for count in (1, model.slots):
        texts = [f"Tell long story {number}." for number in range(count)]
        await rate(model, texts, 1, lambda usage: 0)  # so that the prompts have been read
        print(f"writes {await rate(model, texts, 32, lambda usage: usage.output_tokens):.1f} with {count} at once")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default="", help="a GGUF file, a folder or a hub repository")
    asyncio.run(main(LocalModel(parser.parse_args().source)))
