"""Answers /pair/N only once two of them are open."""

import asyncio
import os


async def main():
    pair = []

    async def serve(reader, writer):
        if b"/pair/" in await reader.readuntil(b"\r\n\r\n"):
            pair.append(writer)
            while len(pair) < 2:
                await asyncio.sleep(0.01)
        await asyncio.sleep(0.05)
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    print(os.getpid(), server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
