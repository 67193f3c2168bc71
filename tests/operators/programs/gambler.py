"""Makes ConfigMaps from several threads and tasks, with all the chance that Python has."""

import asyncio
import random
import secrets
import uuid

import kube


async def make(word):
    await asyncio.sleep(random.choice((0, 1)))
    drawn = f"{uuid.uuid4()} {secrets.token_hex()} {random.Random().random()}"
    made = await asyncio.to_thread(kube.create, f"{word}-{random.randrange(10**6)}", drawn=drawn)
    return made["metadata"]["resourceVersion"], made["metadata"]["name"], drawn


async def main():
    done, _ = await asyncio.wait([asyncio.create_task(make(word)) for word in set("abcdefgh")])
    print([task.result() for task in done])
    await asyncio.Event().wait()


asyncio.run(main())
