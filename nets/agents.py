"""The built-in agent nets, put together from fragments."""

from functools import cache
from typing import Literal

from enactor.engine.net import Net
from enactor.nets.gate import Verdict, gate
from enactor.nets.loop import Loop, acting, conversing, thinking

NetName = Literal["react", "gate"]


@cache
def agent_net(name: NetName = "gate", *, conversation: bool = False, on_deadline: Verdict | None = None) -> Net:
    with Net(name) as net:
        loop = Loop.within(net)
        thinking(net, loop)
        if name == "gate":
            gate(net, loop, on_deadline)
        else:
            acting(net, loop)
        if conversation:
            conversing(net, loop)
        else:
            net.ends_when(loop.answer)
    return net
