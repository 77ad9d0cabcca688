"""Helpers for the tests. `SERVERS` has a loopback server for each provider, all scripted with the same steps."""

from tests.support.servers.anthropic_server import AnthropicServer
from tests.support.servers.gemini_server import GeminiServer
from tests.support.servers.model_server import ModelServer
from tests.support.servers.openai_server import OllamaServer, OpenAIServer
from tests.support.servers.responses_server import ResponsesServer
from tests.support.servers.steps import Answer, Failure, Raw, ToolCall, tool_call

__all__ = ["SERVERS", "Answer", "Failure", "Raw", "ToolCall", "tool_call"]

SERVERS: dict[str, type[ModelServer]] = {
    "ollama": OllamaServer,
    "openai": OpenAIServer,
    "openai-responses": ResponsesServer,
    "anthropic": AnthropicServer,
    "google": GeminiServer,
}
