from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from enactor import BadInput, Image
from enactor.contextual.templates import Template


class Order(BaseModel):
    id: int


def template(docstring):
    def method(self, city, cents=1500):
        pass

    method.__doc__ = docstring
    return Template(method)


@pytest.mark.parametrize(
    ("docstring", "city", "text"),
    [
        ("In {city},\n    for {cents:,}.\n    ", "Paris", "In Paris,\nfor 1,500."),
        ("Be {self.tone} in {city!r}.", "Paris", "Be brief in 'Paris'."),
        ("{city[name]}", {"name": "Paris"}, "Paris"),
        ('As {"at": {"city": "{city}"}}, {} or {a: 1}', "Paris", 'As {"at": {"city": "Paris"}}, {} or {a: 1}'),
        ("Keep {{town}} and {{city}}.", "Paris", "Keep {town} and {city}."),
        ("{city}", "{cents} {self.tone}", "{cents} {self.tone}"),
        ("{city}", Order(id=17), '{"id":17}'),
    ],
)
def test_arguments_fill_placeholders_and_other_braces_stay(docstring, city, text):
    assert template(docstring).fill(SimpleNamespace(tone="brief"), city) == [text]


def test_an_image_is_attached():
    image = Image(media_type="image/png", data="AA==")
    assert template("Describe {city}.").fill(None, image) == ["Describe the attached image.", image]


def test_a_missing_docstring_is_refused():
    with pytest.raises(BadInput, match="needs a docstring"):
        template(None)


def test_a_placeholder_that_cannot_be_filled_is_named():
    with pytest.raises(BadInput, match=r"cannot fill \{self.tone\}"):
        template("Be {self.tone}.").fill(object(), "Paris")
