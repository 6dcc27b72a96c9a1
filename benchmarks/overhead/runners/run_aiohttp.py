import aiohttp
import common
import floor
from msgspec.json import decode, encode


async def build(url, model, cap):
    connector = aiohttp.TCPConnector(limit=1000)
    client = aiohttp.ClientSession(headers=floor.HEADERS, connector=connector, raise_for_status=True)
    common.cleanup.append(client.close)

    async def complete(request):
        async with client.post(url + "/chat/completions", data=encode(request)) as response:
            return decode(await response.read())["choices"][0]["message"]

    return floor.loop(complete, model, cap, decode)


common.main(build)
