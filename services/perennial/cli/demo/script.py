"""The scripted model's part."""

import asyncio

from perennial.testing.script import Answer, Prompt, call

# So that a reader can keep up.
_PAUSE_SECONDS = 0.7


async def script(prompt: Prompt) -> Answer:
    await asyncio.sleep(_PAUSE_SECONDS)
    match "voucher" in prompt.text, prompt.results:
        case True, []:
            return call("voucher", dollars=42)
        case True, [made]:
            return f"Of course. Here is your {made}."
        case _, []:
            return call("payment_status", payment_id="pay_7")
        case _, [_]:
            return call("refund", payment_id="pay_7")
        case _:
            return f"Sorry about that. {prompt.results[-1]}"
