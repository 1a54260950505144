from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

from langchain.agents.middleware import HumanInTheLoopMiddleware, InterruptOnConfig
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.types import Command
from pydantic import ValidationError

from .connectors import idempotency_key, redeemed
from .resumable import check_synchronous

Result: TypeAlias = ToolMessage | Command[Any]


class ToolApprovalMiddleware(HumanInTheLoopMiddleware[Any, Any, Any]):
    """HumanInTheLoopMiddleware that also redeems a grant just before each reviewed tool runs.

    The tools named in `idempotent` may run again after a crash.
    """

    def __init__(
        self,
        interrupt_on: dict[str, bool | InterruptOnConfig],
        *,
        idempotent: Collection[str] = (),
        **options: Any,
    ) -> None:
        super().__init__(interrupt_on, **options)
        self.idempotent = {idempotent} if isinstance(idempotent, str) else set(idempotent)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        was_called = False

        def granted(edited: ToolCallRequest) -> Result:
            nonlocal was_called
            was_called = True
            check_synchronous(edited.tool)  # Other middleware may have supplied it only now.
            with self._redeemed(request, edited):
                return handler(edited)

        try:
            return super().wrap_tool_call(request, granted)
        except ValidationError as error:
            if was_called:
                raise
            # LangGraph wants another answer to an edit that does not fit, but the gate is closed.
            call = request.tool_call
            text = f"The tool was not run. It does not take the approved arguments: {error}"
            return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        async def granted(edited: ToolCallRequest) -> Result:
            with self._redeemed(request, edited):
                return await handler(edited)

        return await super().awrap_tool_call(request, granted)

    def _redeemed(
        self, proposed: ToolCallRequest, edited: ToolCallRequest
    ) -> AbstractContextManager[None]:
        config = self.interrupt_on.get(proposed.tool_call["name"])
        if config is None or ((when := config.get("when")) and not when(proposed)):
            return nullcontext()
        name, arguments = edited.tool_call["name"], edited.tool_call["args"]
        return redeemed(name, arguments, idempotency_key(), idempotent=name in self.idempotent)
