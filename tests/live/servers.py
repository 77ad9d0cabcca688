"""A real model server for the live tests: Ollama, running SmolLM2 on the CPU.

`python -m tests.live.servers` installs both under `.live/`, which takes micromamba and about 3 GB.
It skips the steps that are done, so it is safe to repeat or to interrupt.

SmolLM2 has no tool template of its own. A Modelfile that supplies one, and starts `FROM ./m360`, is read
from the path in ENACTOR_LIVE_MODELFILE, or else from `../shared/local-model/` beside the checkout.
"""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

CHECKOUT = Path(__file__).resolve().parents[2]
LIVE = CHECKOUT / ".live"
OLLAMA = LIVE / "ollama" / "bin" / "ollama"
WEIGHTS = "HuggingFaceTB/SmolLM2-360M-Instruct"
MODEL = "smol"


@dataclass(frozen=True)
class Ollama:
    base_url: str
    model: str = MODEL


def is_installed() -> bool:
    return (LIVE / "model.done").exists()


def install() -> None:
    LIVE.mkdir(exist_ok=True)
    _once("ollama", _install_ollama)
    _once("weights", _download_weights)
    _once("model", _create_model)


@contextmanager
def running_ollama() -> Iterator[Ollama]:
    """Serve on a free loopback port until the block ends."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        url = f"http://127.0.0.1:{probe.getsockname()[1]}"
    with (LIVE / "ollama.log").open("ab") as log:
        server = psutil.Popen([OLLAMA, "serve"], env=_environment(url), stdout=log, stderr=log)
    try:
        _await_answer(url, server)
        yield Ollama(url)
    finally:
        _stop(server)


def _once(name: str, step: Callable[[], None]) -> None:
    done = LIVE / f"{name}.done"
    if not done.exists():
        print(f"Setting up: {name}", flush=True)
        step()
        done.touch()


def _install_ollama() -> None:
    if not shutil.which("micromamba"):
        sys.exit("The live tests install Ollama with micromamba, which is not on the PATH.")
    _run("micromamba", "create", "-y", "-q", "-p", LIVE / "ollama", "-c", "conda-forge", "ollama=*=cpu*")


def _download_weights() -> None:
    """The download client gets an environment of its own, since the project does not depend on it."""
    hub = LIVE / "hub"
    _run(sys.executable, "-m", "venv", hub)
    _run(hub / "bin" / "pip", "install", "-q", "huggingface_hub")
    wanted = ["--include", "*.json", "--include", "*.txt", "--include", "*.safetensors"]
    _run(hub / "bin" / "hf", "download", WEIGHTS, *wanted, "--local-dir", LIVE / "m360")


def _create_model() -> None:
    beside_checkout = CHECKOUT.parent / "shared" / "local-model" / "Modelfile"
    modelfile = Path(os.environ.get("ENACTOR_LIVE_MODELFILE", beside_checkout))
    if not modelfile.is_file():
        sys.exit(f"There is no Modelfile at {modelfile}. Set ENACTOR_LIVE_MODELFILE to its path.")
    shutil.copyfile(modelfile, LIVE / "Modelfile")
    with running_ollama() as server:
        _run(OLLAMA, "create", MODEL, "-q", "q8_0", "-f", "Modelfile", env=_environment(server.base_url))


def _environment(url: str) -> dict[str, str]:
    return os.environ | {
        "HOME": str(LIVE / "home"),
        "OLLAMA_MODELS": str(LIVE / "models"),
        "OLLAMA_HOST": url,
        "OLLAMA_NO_CLOUD": "1",  # Ollama calls its makers' servers otherwise.
        "OLLAMA_CONTEXT_LENGTH": "2048",
    }


def _run(*command: str | Path, env: dict[str, str] | None = None) -> None:
    subprocess.run(command, cwd=LIVE, env=env, check=True)


def _await_answer(url: str, server: psutil.Popen) -> None:
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            httpx.get(url, trust_env=False)
            return
        time.sleep(0.2)
    raise RuntimeError(f"Ollama did not start. See {LIVE / 'ollama.log'}.")


def _stop(server: psutil.Popen) -> None:
    """End the server, and any model process of its own that it leaves behind."""
    family = [server]
    with suppress(psutil.NoSuchProcess):
        family += server.children(recursive=True)
        server.terminate()
    for survivor in psutil.wait_procs(family, timeout=10)[1]:
        with suppress(psutil.NoSuchProcess):
            survivor.kill()


if __name__ == "__main__":
    install()
