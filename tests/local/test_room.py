import asyncio

from patternry.models.local.room import Room


def test_requests_run_together_as_far_as_slots_and_window_allow():
    async def main():
        room, inside, leave = Room(tokens=100, slots=2), set(), {}

        async def request(name, tokens):
            leave[name] = asyncio.Event()
            async with room.taken(tokens):
                inside.add(name)
                await leave[name].wait()
                inside.remove(name)

        async def settled():
            for _ in range(10):
                await asyncio.sleep(0)
            return "".join(sorted(inside))

        sizes = {"a": 10, "b": 10, "c": 10, "d": 500, "e": 10, "f": 95}
        tasks = {name: asyncio.create_task(request(name, tokens)) for name, tokens in sizes.items()}
        seen = [await settled()]
        tasks["e"].cancel()
        for name in "abcdf":
            leave[name].set()
            seen.append(await settled())
        return seen

    assert asyncio.run(main()) == ["ab", "bc", "c", "d", "f", ""]
