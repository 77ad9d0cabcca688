"""A saga whose last stages have no `succeeded`, and a store of its runs from before sagas had failure paths.

`sales.jsonl` was exported by that release, and is never written again. Each run waits for the role that is its id.
"""

from pathlib import Path

from enactor import Net
from enactor import patterns as p

EXPORT = Path(__file__).with_suffix(".jsonl")
ROLES = ("charge", "pack", "ship", "notify")


def sales(db=None):
    net = Net("sales", db=db)
    source = p.cases(net.fragment("orders"), net.place("received", str, initial=["tea"]))
    stages = {
        name: p.Stage(
            do=p.step(p.task, name), succeeded=bool if name == "pack" else None, undo=p.step(p.task, f"un{name}")
        )
        for name in ROLES
    }
    p.saga(net.fragment("sale"), source, **stages)
    return net
