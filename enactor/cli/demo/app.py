"""The `--app` of the process that the demo kills. It is started in the demo's folder."""

from pathlib import Path

from enactor.cli.demo.shop import make_agent

agent = make_agent(Path.cwd())
