"""An order is reserved, charged and shipped. If a stage fails, those before it are undone, last first.

python examples/order_saga.py
enactor history order-coffee
"""

from dataclasses import dataclass, replace

from enactor import Net, ends_empty, only_after
from enactor.patterns import Case, Stage, cases, saga, step, task


@dataclass(frozen=True)
class Order:
    item: str
    address: str
    receipt: str | None = None


net = Net("orders")
received = net.place("received", Order)
shipped, undone = saga(
    net.fragment("sale"),
    cases(net.fragment("orders"), received),
    reserve=Stage(do=step(task, "reserve"), undo=step(task, "release")),
    charge=Stage(
        do=step(task, "charge", gives=Order), succeeded=lambda order: order.receipt, undo=step(task, "refund")
    ),
    ship=Stage(do=step(task, "ship", gives=bool), succeeded=bool),
)
net.claims += [
    only_after("sale.charge.undo.do", "sale.charge.do").named("no refund without a charge"),
    ends_empty("sale.begun").named("no sale is left half done"),
]


@net.driver("reserve", idempotent=True)
def reserve(case: Case[Order]) -> None:
    print(f"reserve {case.value.item}")


@net.driver("release", idempotent=True)
def release(case: Case[Order]) -> None:
    print(f"release {case.value.item}")


@net.driver("charge")  # Not idempotent: if a crash cuts it off, a person is asked whether the card was charged.
def charge(case: Case[Order]) -> Order:
    print(f"charge for {case.value.item}")
    return replace(case.value, receipt=f"receipt for {case.value.item}")


@net.driver("refund")
def refund(case: Case[Order]) -> None:
    print(f"refund the {case.value.receipt}")


@net.driver("ship")
def ship(case: Case[Order]) -> bool:
    print(f"ship to {case.value.address}")
    return case.value.address != "Atlantis"


if __name__ == "__main__":
    tea, coffee = Order("tea", "Leeds"), Order("coffee", "Atlantis")
    declined_or_paid = [tea, replace(tea, receipt="any")]
    print(net.check(tokens=received(tea), samples={"sale.charge.do.result": declined_or_paid}).require())

    for order in tea, coffee:
        run = net.run(received(order), id=f"order-{order.item}")
        print(f"{run.id}: {'shipped' if run.marking[shipped] else 'undone' if run.marking[undone] else run.status}")
