"""Running the checks in order, and printing each as it ends."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial

from typer import Exit

from perennial.cli.doctor import agents, broker, machine, services, supervision
from perennial.cli.doctor.finding import Finding
from perennial.cli.terminal import say, say_json
from perennial.core.errors import PerennialError, Unavailable
from perennial.log.kafka import Kafka
from perennial.settings import Settings

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "failed": ("✗", "red"), "skipped": ("-", "dim")}


async def doctor(as_json: bool) -> None:
    examination = _Examination(show=not as_json)
    await examination.run()
    if as_json:
        say_json([{"check": name, **finding._asdict()} for name, finding in examination.findings.items()])
    if any(finding.status == "failed" for finding in examination.findings.values()):
        raise Exit(1)


class _Examination:
    def __init__(self, show: bool) -> None:
        self._show = show
        self.findings: dict[str, Finding] = {}

    async def run(self) -> None:
        if not (settings := self._settings()):
            return
        check = self._check
        if settings.url:
            await check("gateway", partial(services.gateway, settings), "Check PERENNIAL_URL.")
            if not Settings.load(use_dev=False).kafka:
                await check("agents", agents.stuck, "Run `perennial doctor` beside the servers.", "gateway")
                self._note("servers", Finding("skipped", "They cannot be checked through a gateway."))
                return
        async with AsyncExitStack() as stack:
            opened: list[Kafka] = []

            async def topics() -> Finding:
                opened.append(await stack.enter_async_context(Kafka.open(settings)))
                return await broker.topics(opened[0])

            await check("kafka", partial(broker.reachable, settings), broker.ADVICE)
            await check("registry", partial(services.registry, settings), "Check PERENNIAL_SCHEMA_REGISTRY.")
            await check(
                "topics", topics, "Run `perennial executor FILE`, or check PERENNIAL_TOPIC_PREFIX.", "kafka"
            )
            await check("executors", lambda: broker.executors(settings, opened[0]), broker.ADVICE, "topics")
            await check(
                "supervisors", lambda: supervision.supervisors(settings, opened[0]), broker.ADVICE, "topics"
            )
            await check("dead letters", lambda: broker.dead_letters(opened[0]), broker.ADVICE, "topics")
        await check("redis", partial(services.redis, settings), "Check that it runs, and PERENNIAL_REDIS.")
        await check(
            "store", partial(services.store, settings), "Check PERENNIAL_STORE and the AWS_* variables."
        )
        await check("encryption", partial(services.encryption, settings), "", "topics", "store")
        await check("agents", agents.stuck, "Wait for the executors to rebuild Redis.", "executors", "redis")
        await check("models", partial(services.models, settings))
        await check("supervision", partial(supervision.policy, settings))
        await check("local stack", partial(machine.local_stack, settings))

    def _settings(self) -> Settings | None:
        try:
            settings = Settings.load()
            self._note("settings", machine.variables(settings))
            return settings
        except PerennialError as error:
            self._note("settings", Finding("failed", str(error)))
        try:
            return Settings.load(use_dev=False)  # If only dev.json is at fault, the rest can be checked.
        except PerennialError:
            return None

    async def _check(
        self, name: str, check: Callable[[], Awaitable[Finding]], advice: str = "", *needs: str
    ) -> None:
        """`advice` is for a server that does not answer. Every other error says what to do itself."""
        if lacking := [need for need in needs if self.findings[need].status in ("failed", "skipped")]:
            self._note(name, Finding("skipped", f"Needs {' and '.join(lacking)}."))
            return
        try:
            self._note(name, await check())
        except PerennialError as error:
            self._note(name, Finding("failed", str(error), advice if isinstance(error, Unavailable) else ""))

    def _note(self, name: str, finding: Finding) -> None:
        self.findings[name] = finding
        if self._show:
            mark, style = _MARKS[finding.status]
            indent = "\n" + " " * 15
            advice = (f"{indent}{finding.advice}", style) if finding.advice else ""
            say((f"{mark} {name:<12} ", style), finding.text.replace("\n", indent), advice)
