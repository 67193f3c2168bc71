from tests.builders import config_map
from wherry.plans.recorder import Recorder
from wherry.plans.recording import Recording


async def test_a_checkpoint_shows_a_change_that_the_history_has_forgotten(api):
    server = api.running.server
    recorder = Recorder(server, Recording(), is_operator=lambda _: False)
    assert "new" not in [key.name for key in recorder.checkpoint().objects]

    await api.apply(config_map("new"))
    server.registry.find("", "v1", "configmaps").collection.history.forget_before(server.store.revision)

    assert "new" in [key.name for key in recorder.checkpoint().objects]
