"""A Pydantic AI model whose requests each wait to be admitted, including those to its fallbacks."""

import copy
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import ModelResponse
from pydantic_ai.models import Model, StreamedResponse
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from enactor.drivers.workflow.admission import Admission
from enactor.nets.model_steps import model_name


def names_in(model: Model) -> list[str | None]:
    """Of the models that a request to this one may go to, in order."""
    if isinstance(model, FallbackModel):
        return [name for each in model.models for name in names_in(each)]
    if isinstance(model, WrapperModel):
        return names_in(model.wrapped)
    return [model_name(model.system, model.model_name)]


class AdmittedModel(WrapperModel):
    def __init__(self, wrapped: Model, admission: Admission) -> None:
        super().__init__(wrapped)
        self._admission, self._names = admission, names_in(wrapped)
        for name in self._names:
            admission.require_price(name)

    async def request(self, *args: Any, **kwargs: Any) -> ModelResponse:
        return await (await self._admitted()).request(*args, **kwargs)

    @asynccontextmanager
    async def request_stream(self, *args: Any, **kwargs: Any) -> AsyncIterator[StreamedResponse]:
        async with (await self._admitted()).request_stream(*args, **kwargs) as stream:
            yield stream

    async def _admitted(self) -> Model:
        """The model to ask now. Where there are several, it is a copy in which each is admitted when its turn comes."""
        if len(self._names) == 1:
            await self._admission.admit(self._names[0])
            return self.wrapped
        made = copy.copy(self.wrapped)
        if isinstance(made, FallbackModel):
            made.models = [AdmittedModel(each, self._admission) for each in made.models]
        elif isinstance(made, WrapperModel):
            made.wrapped = AdmittedModel(made.wrapped, self._admission)
        return made
