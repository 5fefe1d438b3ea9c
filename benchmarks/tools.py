"""githarness and its peers: how each is installed and started."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import click
import replies

MODEL = "gpt-4o"
_PEERS_PYTHON = "3.12"
_TOKENIZERS = "*/lib/*/site-packages/litellm/litellm_core_utils/tokenizers"


@dataclass(frozen=True)
class Tool:
    """`{url}` and `{home}` in the command and the variables stand for the model and a scratch folder."""

    name: str
    command: tuple[str, ...]
    variables: dict[str, str]
    reply: Callable[[replies.Asked], replies.Reply]
    second_pass: bool = False
    reads_diff: bool = False
    package: str = ""


GITHARNESS = Tool(
    "githarness",
    (str(Path(sys.executable).with_name("githarness")), "review"),
    {"GITHARNESS_BASE_URL": "{url}", "GITHARNESS_API_KEY": "x", "GITHARNESS_MODEL": MODEL},
    replies.githarness,
    second_pass=True,
)
PEERS = (
    Tool(
        "pr-agent",
        ("bin/pr-agent", "--stdin", "review"),
        {"OPENAI__KEY": "x", "OPENAI__API_BASE": "{url}", "CONFIG__MODEL": MODEL},
        replies.pr_agent,
        reads_diff=True,
        package="pr-agent==0.49.0",
    ),
    Tool(
        "gito",
        ("bin/gito", "review", "--against", "HEAD", "--out", "{home}/report"),
        {"LLM_API_TYPE": "openai", "LLM_API_KEY": "x", "LLM_API_BASE": "{url}", "MODEL": MODEL},
        replies.gito,
        package="gito.bot==4.5.0",
    ),
    Tool(
        "open-code-review",
        ("node_modules/.bin/ocr", "review"),
        {"OCR_NO_UPDATE": "1", "OCR_ENABLE_TELEMETRY": "0", "OCR_USE_ANTHROPIC": "false"}
        | {"OCR_LLM_TOKEN": "x", "OCR_LLM_MODEL": MODEL, "OCR_LLM_URL": "{url}/chat/completions"},
        replies.open_code_review,
        second_pass=True,
        package="@alibaba-group/open-code-review@1.12.4",
    ),
    Tool(
        "lgtmaybe",
        (
            *("bin/lgtmaybe", "review", "--uncommitted", "--provider", "openai-compatible"),
            *("--model", MODEL, "--api-key", "x", "--api-base", "{url}"),
        ),
        {},
        replies.lgtmaybe,
        second_pass=True,
        package="lgtmaybe==2.15.3",
    ),
)


def install(peer: Tool, peers: Path) -> None:
    folder = str(peers / peer.name)
    click.echo(f"Installing {peer.package} in {folder}", err=True)
    if peer.package.startswith("@"):
        steps = [["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder, peer.package]]
    else:
        steps = [
            ["uv", "venv", "--quiet", "--allow-existing", "--python", _PEERS_PYTHON, folder],
            ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", folder, peer.package],
        ]
    for step in steps:
        if not shutil.which(step[0]):
            raise click.ClickException(f"Installing {peer.name} needs {step[0]} on PATH.")
        if subprocess.run(step).returncode:
            raise click.ClickException(f"{step[0]} could not install {peer.package}; its message is above.")


def installed(peer: Tool, peers: Path) -> Tool:
    folder = peers.resolve() / peer.name
    program = folder / peer.command[0]
    if not program.exists():
        raise click.ClickException(f"{peer.name} is not in {peers}. Add --install, or choose with --only.")
    # Prices and tokenizers would be downloaded. litellm ships a copy of both, which Gito borrows.
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    if tokenizers := min(folder.parent.glob(_TOKENIZERS), default=None):
        offline["TIKTOKEN_CACHE_DIR"] = str(tokenizers)
    return replace(peer, command=(str(program), *peer.command[1:]), variables=peer.variables | offline)
