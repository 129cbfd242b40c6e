"""An agent that handles payment complaints. Run it with `perennial dev examples/payments.py`."""

from perennial import Agent, Context, tool

# Stand-ins for your payment provider. They live in the executor's memory.
PAYMENTS = {"pay_7": "$42.00, a duplicate of pay_6", "pay_6": "$42.00, settled"}
REFUNDS: dict[str, str] = {}


@tool(recovery="retry")
async def payment_status(payment_id: str) -> str:
    """Look up one payment."""
    if payment_id in REFUNDS.values():
        return "refunded"
    return PAYMENTS.get(payment_id, "There is no such payment.")


async def find_refund(ctx: Context, payment_id: str) -> str | None:
    """After a crash in the middle of a refund, ask the provider whether it went through."""
    return f"Refunded {payment_id}." if ctx.step_id in REFUNDS else None


@tool(recovery="reconcile", reconcile=find_refund)
async def refund(ctx: Context, payment_id: str) -> str:
    """Refund a payment."""
    if payment_id not in PAYMENTS:
        raise LookupError(f"There is no payment {payment_id}.")
    REFUNDS[ctx.step_id] = payment_id  # The step's ID is the idempotency key.
    return f"Refunded {payment_id}."


payments = Agent(
    "payments",
    model="gpt-5",
    instructions="You handle payment complaints. Look a payment up first, and refund only duplicates.",
    tools=[payment_status, refund],
)
