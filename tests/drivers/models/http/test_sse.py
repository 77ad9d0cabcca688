import pytest

from enactor.drivers.models.http.sse import Event, EventParser


def parse(*chunks):
    parser = EventParser()
    return [event for chunk in chunks for event in parser.feed(chunk)] + parser.close()


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_events_are_the_same_wherever_the_bytes_are_cut(newline):
    text = "\ufeffdata: é\u2028\x85\x0c\n\n: ping\n\nid: 1\nevent: error\ndata: a\ndata:b\n\ndata: unended"
    body = text.replace("\n", newline).encode()
    expected = [Event("é\u2028\x85\x0c"), Event("a\nb", "error"), Event("unended")]
    for cut in range(len(body)):
        assert parse(body[:cut], b"", body[cut:]) == expected
    assert parse(*(bytes([byte]) for byte in body)) == expected


def test_text_outside_events_is_given_last():
    assert parse(b'data: 1\n\n{\n "error": 2\n}\n') == [Event("1"), Event('{\n "error": 2\n}', "unframed")]
