"""What a thinking block's signature is bound to: the system prompt, the tools and every earlier message.

The server refuses a block that comes back behind anything else, as it would after a summary or a change of
prompt. So each block is stored with a fingerprint of the request that made it, and is sent back only where
the fingerprint still holds. Blocks made after a change are bound to the dialog without the stale ones, so
only the reasoning from before the change is lost.
"""

import hashlib
import json

from enactor.drivers.models.http.fields import Json


class Prefix:
    def __init__(self, body: Json) -> None:
        self._hash = hashlib.blake2b(digest_size=9)
        for piece in (body.get("system"), body.get("tools"), *body.get("messages", ())):
            self.extend(piece)

    def extend(self, piece: object) -> None:
        self._hash.update(json.dumps(piece).encode())

    def fingerprint(self) -> str:
        return self._hash.hexdigest()
