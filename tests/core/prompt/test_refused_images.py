from dataclasses import replace

from perennial.core import events as e
from perennial.core.prompt import render
from perennial.testing import Prompt
from tests.core.trajectories import DEFINITION, IMAGE, IMAGES, World

LINK = e.Attachment(media_type="image/png", url="https://example.com/expires.png")


def shown(world):
    prompt = Prompt(render(world.events, DEFINITION.profiles[0], IMAGES))
    return [[url[:5] for url in message.images] for message in prompt.messages if message.role == "user"]


def test_after_a_refusal_fails_a_turn_only_the_stored_images_that_a_model_accepted_stay():
    world = World(replace(DEFINITION, profiles=DEFINITION.profiles[:1]))
    world.say(attachments=(IMAGE, LINK))
    world.finish()
    world.say(attachments=(IMAGE,))
    world.settle()
    world.end(e.ModelFailed, failure="rejected", error="Invalid image.")
    assert shown(world) == [["data:", "https"], ["data:"]]

    world.settle()
    assert shown(world) == [["data:"], []]
