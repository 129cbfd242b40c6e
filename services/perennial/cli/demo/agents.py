"""The demo's agent file."""

import asyncio
import os
from pathlib import Path

from perennial import Agent, Context, Model, tool
from perennial.cli.demo.bank import Bank

bank = Bank(Path(os.environ["PERENNIAL_HOME"]))


@tool(recovery="retry")
async def payment_status(payment_id: str) -> str:
    """Look up one payment."""
    return f"{payment_id}: $42.00, a duplicate charge, refundable"


async def find_refund(ctx: Context, payment_id: str) -> str | None:
    paid = any(each.reference == ctx.step_id for each in bank.refunds())
    return f"The bank has refunded {payment_id}." if paid else None


@tool(recovery="reconcile", reconcile=find_refund)
async def refund(ctx: Context, payment_id: str) -> str:
    """Refund a payment."""
    bank.pay(ctx.step_id, payment_id)
    while not bank.confirms:
        await asyncio.sleep(0.05)
    return f"Refunded {payment_id}."


@tool(recovery="retry")
async def voucher(ctx: Context, dollars: int) -> str:
    """Make a voucher code."""
    return f"${dollars} voucher, code V{ctx.step_id.rpartition('@')[2]}"


def _define(name: str, model: str | Model) -> Agent:
    instructions = (
        "You handle payment complaints. Look the payment up first. Then refund a duplicate charge, once, "
        "unless the customer wants a voucher. Ask for no confirmation. Answer in one sentence."
    )
    return Agent(
        name,
        model=model,
        instructions=instructions,
        tools=[payment_status, refund, voucher],
        model_attempts=3,
    )


scripted_model = Model("scripted", base_url=os.environ["PERENNIAL_DEMO_SCRIPTED_URL"])
scripted = _define("scripted-payments", scripted_model)
designer = Agent("designer", model=scripted_model, computer="web-app")
if real_model := os.environ.get("PERENNIAL_DEMO_MODEL"):
    payments = _define("payments", real_model)
