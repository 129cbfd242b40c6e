"""Writes a trajectory by hand, one step a call."""

import hashlib

from perennial.core import events as e

CHAT = e.Profile(name="main", model="gpt-5")
RESPONSES = e.Profile(name="main", model="gpt-5", api="responses")
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
STEP = {"step": "ada@1", "attempt": 1}


def stored(data=PNG, media_type="image/png", name="cat.png"):
    blob = e.Blob(sha256=hashlib.sha256(data).hexdigest(), size=len(data))
    return e.Attachment(media_type=media_type, name=name, blob=blob)


class Story:
    def __init__(self):
        self.events = []

    def add(self, body):
        self.events.append(e.Event(agent="ada", seq=len(self.events) + 1, type=body.type, time=0, body=body))
        return self

    def define(self, instructions, *tools):
        schema = '{"type":"object","properties":{"q":{"type":"number","minimum":1e-7}}}'
        schemas = tuple(
            e.ToolSchema(name=name, description=f"Use {name}.", parameters=schema) for name in tools
        )
        return self.add(e.DefinitionChanged(name="d", digest="0", instructions=instructions, tools=schemas))

    def receive(self, text, sent_at=1_700_000_000_999, **fields):
        return self.add(e.MessageReceived(id=str(len(self.events)), text=text, sent_at=sent_at, **fields))

    def say(self, text, **fields):
        return self.receive(text, **fields).add(e.MessagesAdmitted(**{fields.get("mode", "steer"): 1}))

    def called(self, profile=CHAT):
        return self.add(e.ModelCalled(**STEP, definition="0", profile=profile, render_version=1))

    def answer(self, text, *calls, by=CHAT, echo=None):
        calls = tuple(
            e.ToolCall(name=call, arguments="{}") if isinstance(call, str) else call for call in calls
        )
        return self.called(by).add(e.ModelAnswered(**STEP, text=text, calls=calls, echo=echo))

    def start(self, call):
        return self.add(e.ToolStarted(**STEP, call=call, name="look", recovery="report"))

    def result(self, call, text, status="ok", **fields):
        return self.add(e.ToolFinished(**STEP, call=call, status=status, text=text, **fields))
