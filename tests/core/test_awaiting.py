import asyncio

from perflab.core.awaiting import drive, settle


async def loop_in_use():
    await asyncio.sleep(0)
    return asyncio.get_running_loop()


async def twice():
    return await settle(loop_in_use()), await settle(loop_in_use())


def test_a_driven_command_has_one_private_loop_even_inside_a_running_one():
    async def notebook():
        task = asyncio.current_task()
        first, second = drive(twice())
        assert first is second is not asyncio.get_running_loop()
        assert first.is_closed()
        assert asyncio.current_task() is task
        assert await twice() == (asyncio.get_running_loop(),) * 2

    asyncio.run(notebook())
