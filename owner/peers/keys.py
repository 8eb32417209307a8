"""An individual's key, how others learn it, and the envelopes that it seals. All by libsodium."""

import hmac
import json
import re
from contextlib import suppress
from pathlib import Path

from nacl.exceptions import CryptoError
from nacl.public import Box, SealedBox
from nacl.signing import SigningKey, VerifyKey

from kernel import Event, Refusal, encode, require
from owner.files import write_privately
from owner.individual import Individual
from owner.settings import address

MAX_NAME = 32
INVITATION = re.compile(r"(\S+)#([\w-]+)\.([0-9a-f]{64})", re.IGNORECASE)


def plain_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "-", text.strip().lower())[:MAX_NAME]


def invitation(card: Event) -> str:
    return f"{card['address']}#{card['name']}.{card['peer']}"


def invited(text: str) -> Event:
    broken = "That invitation is not whole. It is one line: ADDRESS#NAME.KEY"
    if not (found := INVITATION.fullmatch(text.strip())):
        raise Refusal(broken)
    try:
        VerifyKey(bytes.fromhex(found[3])).to_curve25519_public_key()
    except CryptoError:
        raise Refusal(broken) from None
    return {"address": address(found[1]), "name": plain_name(found[2]), "peer": found[3].lower()}


def nearby(individual: Individual) -> dict[str, Event]:
    """By key: the cards of this user's other individuals, if their folders are still there."""
    cards = {}
    for path in individual.configs.glob("*/card.json"):
        with suppress(OSError, ValueError, KeyError):
            card = json.loads(path.read_bytes())
            if Path(card.pop("id")).read_text() == path.parent.name != individual.config.name:
                cards[card["peer"]] = card
    return cards


class Identity:
    def __init__(self, individual: Individual) -> None:
        self.individual, path = individual, individual.config / "peer-key"
        with individual.journal.locked():  # two first commands at once make one key
            if not path.exists():
                write_privately(path, bytes(SigningKey.generate()).hex())
        try:
            self.secret = SigningKey(bytes.fromhex(path.read_text("utf-8-sig")))
        except ValueError:
            raise Refusal(f"{path} is damaged. Delete it, and invite your peers again.") from None
        self.key = bytes(self.secret.verify_key).hex()

    def publish(self, url: str) -> Event:
        """Leave a card where this user's other individuals look."""
        one = self.individual
        card = {"name": plain_name(one.root.name), "address": url, "peer": self.key}
        where = {"folder": str(one.root), "id": str(one.control / "id")}
        write_privately(one.config / "card.json", json.dumps(card | where))
        return card

    def guest_token(self) -> str:
        return f"pharate_{hmac.digest(bytes(self.secret), b'guest', 'sha256').hex()}"

    def token(self, peer: str, door: str) -> str:
        """What gets an envelope in at the hub whose key is `door`. Only these two can know it."""
        theirs = VerifyKey(bytes.fromhex(peer)).to_curve25519_public_key()
        shared = Box(self.secret.to_curve25519_private_key(), theirs).shared_key()
        return f"pharate_{hmac.digest(shared, door.encode(), 'sha256').hex()}"

    def seal(self, peer: str, content: Event) -> bytes:
        """The signature covers whom it is for, so that nobody can pass it on to a third."""
        box = SealedBox(VerifyKey(bytes.fromhex(peer)).to_curve25519_public_key())
        return box.encrypt(self.secret.sign(encode(content | {"to": peer})))

    def open(self, peer: str, envelope: bytes) -> Event:
        try:
            signed = SealedBox(self.secret.to_curve25519_private_key()).decrypt(envelope)
            content = {**json.loads(VerifyKey(bytes.fromhex(peer)).verify(signed))}
        except (CryptoError, ValueError, TypeError, RecursionError):
            content = {}
        require(content.get("to") == self.key, "That envelope is not from this peer, to this one.")
        return content
