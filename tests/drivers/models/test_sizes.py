import pytest

from enactor.drivers.models.sizes import cautious

FINNISH = (
    "Hallitus esittää eduskunnalle lakia, jonka tarkoituksena on parantaa työttömien mahdollisuuksia osallistua "
    "koulutukseen. Kunnat vastaavat palvelujen järjestämisestä, mutta rahoitus tulee valtiolta. "
    "Huomenna sataa lunta koko maassa ja tuuli voimistuu illalla. "
)
GERMAN = (
    "Die Bundesregierung hat beschlossen, die Voraussetzungen für eine Aufenthaltsgenehmigung zu vereinfachen. "
    "Morgen wird es im ganzen Land regnen, und der Wind nimmt am Abend zu. "
)
SWAHILI = (
    "Serikali imetangaza mpango mpya wa kuboresha huduma za afya vijijini. "
    "Kesho mvua itanyesha nchi nzima na upepo utaongezeka jioni. "
)


@pytest.mark.parametrize(("text", "tokens"), [(FINNISH, 833), (GERMAN, 489), (SWAHILI, 457)], ids=["fi", "de", "sw"])
def test_the_cautious_estimate_is_not_low_for_other_languages(text, tokens):
    """The counts are those of SmolLM2's tokenizer."""
    assert tokens <= cautious(text * 8) < 1.5 * tokens
