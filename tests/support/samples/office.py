"""A boss with two clerks of one name."""

from enactor import Agent, Scripted, call, tool


def boss(folder):
    def effect(line):
        with (folder / "effects").open("a") as effects:
            effects.write(f"{line}\n")

    @tool
    def mail(name: str) -> None:
        effect(f"mail {name}")

    @tool(risky=True)
    def pay(name: str) -> None:
        effect(f"pay {name}")

    def clerking(dialog):
        name = dialog[0].text
        if len(dialog) < 5:
            return call("mail" if len(dialog) == 1 else "pay", name=name)
        return f"{name}: {'unpaid' if dialog[-1].results[0].is_error else 'paid'}"

    def bossing(dialog):
        return "Done." if dialog[-1].results else [call("clerk", task="ada"), call("clerk", task="bob")]

    clerk = Agent(Scripted(clerking), tools=[mail, pay]).as_tool("clerk", "Mails and pays someone.")
    return Agent(Scripted(bossing), tools=[clerk])
