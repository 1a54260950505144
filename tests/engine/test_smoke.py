from portal.demo import workflows as demo


def test_release(world, clock):
    run = world.start(demo.release, version="1.4")
    assert (run.status, run.error) == ("suspended", "")
    world.approve(run, "security")
    world.approve(run, "legal", by=world.second)
    assert world.gate(run).requested_by == "second"
    world.approve(run, by=world.third)
    clock.shift(3)
    world.sweep()
    run.refresh_from_db()
    assert (run.status, run.result) == ("completed", "deployed app:1.4")
    run = world.start(demo.agent_tool_call, ticket="t")
    assert world.approve(run, answer={"amount": 5}).result == "credited 5 to sample-customer"
