"""Real model servers for the live tests: Ollama and llama.cpp, both running SmolLM2 on the CPU.

`python -m tests.live.servers` installs them under `.live/`, which takes micromamba and about 3 GB.
It skips the steps that are done, so it is safe to repeat or to interrupt.

SmolLM2 has no tool template of its own. A `Modelfile` that supplies one to Ollama, and starts `FROM ./m360`, is read
from the path in ENACTOR_LIVE_MODELFILE, or else from `../shared/local-model/` beside the checkout. The template
for llama.cpp is the `tools.jinja` next to it.
"""

import os
import re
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
LLAMA_SERVER = LIVE / "llamacpp" / "bin" / "llama-server"
WEIGHTS = "HuggingFaceTB/SmolLM2-360M-Instruct"
MODEL = "smol"
CONTEXT_TOKENS = 2048


@dataclass(frozen=True)
class Server:
    base_url: str
    model: str = MODEL


def is_installed() -> bool:
    return (LIVE / "gguf.done").exists()


def install() -> None:
    LIVE.mkdir(exist_ok=True)
    _once("ollama", lambda: _install_package("ollama", "ollama"))
    _once("llamacpp", lambda: _install_package("llama.cpp", "llamacpp"))
    _once("weights", _download_weights)
    _once("model", _create_model)
    _once("gguf", _export_model)


@contextmanager
def running_ollama() -> Iterator[Server]:
    """Serve on a free loopback port until the block ends."""
    url = f"http://127.0.0.1:{_free_port()}"
    with _serving("ollama", [OLLAMA, "serve"], ready_url=url, env=_environment(url)):
        yield Server(url)


@contextmanager
def running_llamacpp() -> Iterator[Server]:
    """Serve on a free loopback port until the block ends."""
    port = _free_port()
    options = (
        f"-m {MODEL}.gguf --host 127.0.0.1 --port {port} -c {CONTEXT_TOKENS} -np 1 -t 1 "
        "--jinja --chat-template-file tools.jinja "
        "--override-kv tokenizer.ggml.pre=str:smollm"  # Without it, a call's arguments come back empty.
    )
    url = f"http://127.0.0.1:{port}"
    with _serving("llamacpp", [LLAMA_SERVER, *options.split()], ready_url=f"{url}/health"):
        yield Server(url)


@contextmanager
def _serving(name: str, command: list[str | Path], ready_url: str, env: dict[str, str] | None = None) -> Iterator[None]:
    log_path = LIVE / f"{name}.log"
    with log_path.open("ab") as log:
        server = psutil.Popen(command, cwd=LIVE, env=env, stdout=log, stderr=log)
    try:
        if not _becomes_ready(ready_url, server):
            raise RuntimeError(f"{name} did not start. See {log_path}.")
        yield
    finally:
        _stop(server)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _once(name: str, step: Callable[[], None]) -> None:
    done = LIVE / f"{name}.done"
    if not done.exists():
        print(f"Setting up: {name}", flush=True)
        step()
        done.touch()


def _install_package(package: str, folder: str) -> None:
    if not shutil.which("micromamba"):
        sys.exit("The live tests install their servers with micromamba, which is not on the PATH.")
    _run("micromamba", "create", "-y", "-q", "-p", LIVE / folder, "-c", "conda-forge", f"{package}=*=cpu*")


def _download_weights() -> None:
    """The download client gets an environment of its own, since the project does not depend on it."""
    hub = LIVE / "hub"
    _run(sys.executable, "-m", "venv", hub)
    _run(hub / "bin" / "pip", "install", "-q", "huggingface_hub")
    wanted = ["--include", "*.json", "--include", "*.txt", "--include", "*.safetensors"]
    _run(hub / "bin" / "hf", "download", WEIGHTS, *wanted, "--local-dir", LIVE / "m360")


def _create_model() -> None:
    _copy_template(_modelfile(), "Modelfile")
    with running_ollama() as server:
        _run(OLLAMA, "create", MODEL, "-q", "q8_0", "-f", "Modelfile", env=_environment(server.base_url))


def _export_model() -> None:
    """llama.cpp reads the weights that Ollama converted."""
    _copy_template(_modelfile().with_name("tools.jinja"), "tools.jinja")
    with running_ollama() as server:
        shown = httpx.post(f"{server.base_url}/api/show", json={"model": MODEL}, trust_env=False, timeout=60)
    [blob] = re.findall(r"^FROM (.+)", shown.json()["modelfile"], re.MULTILINE)
    link = LIVE / f"{MODEL}.gguf"
    link.unlink(missing_ok=True)
    link.hardlink_to(blob)


def _modelfile() -> Path:
    return Path(os.environ.get("ENACTOR_LIVE_MODELFILE", CHECKOUT.parent / "shared" / "local-model" / "Modelfile"))


def _copy_template(source: Path, name: str) -> None:
    if not source.is_file():
        sys.exit(f"There is no {name} at {source}. Set ENACTOR_LIVE_MODELFILE to the path of the Modelfile.")
    shutil.copyfile(source, LIVE / name)


def _environment(url: str) -> dict[str, str]:
    return os.environ | {
        "HOME": str(LIVE / "home"),
        "OLLAMA_MODELS": str(LIVE / "models"),
        "OLLAMA_HOST": url,
        "OLLAMA_NO_CLOUD": "1",  # Ollama calls its makers' servers otherwise.
        "OLLAMA_CONTEXT_LENGTH": str(CONTEXT_TOKENS),
    }


def _run(*command: str | Path, env: dict[str, str] | None = None) -> None:
    subprocess.run(command, cwd=LIVE, env=env, check=True)


def _becomes_ready(url: str, server: psutil.Popen) -> bool:
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if httpx.get(url, trust_env=False).is_success:
                return True
        time.sleep(0.2)
    return False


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
