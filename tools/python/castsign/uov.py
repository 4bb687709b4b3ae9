"""Verification of UOV-Is signatures. A vector over GF(16) is an integer, a nibble an element."""

import hashlib
import itertools

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

_VINEGAR, _OIL = range(96), range(96, 160)
_CELL = 32
_PUBLIC_SIZE, _EXPANDED_SIZE, _SIGNATURE_SIZE = 66576, 345600, 96
_TOP_BITS = int("8" * 64, 16)


def _scale(vector: int, factor: int) -> int:
    product = 0
    for bit in range(4):
        if factor >> bit & 1:
            product ^= vector
        top = vector & _TOP_BITS
        vector = (vector ^ top) << 1 ^ (top >> 3) * 3  # x^4 = x + 1
    return product


_PRODUCTS = [[_scale(a, b) for b in range(16)] for a in range(16)]


def verify(public: bytes, message: bytes, signature: bytes) -> bool:
    if len(public) != _PUBLIC_SIZE or len(signature) != _SIGNATURE_SIZE:
        return False
    stream = Cipher(algorithms.AES(public[:16]), modes.CTR(bytes(16))).encryptor()
    cells = stream.update(bytes(_EXPANDED_SIZE)) + public[16:]
    monomials = itertools.chain(
        itertools.combinations_with_replacement(_VINEGAR, 2),
        itertools.product(_VINEGAR, _OIL),
        itertools.combinations_with_replacement(_OIL, 2),
    )
    s = [nibble for byte in signature[:80] for nibble in (byte & 15, byte >> 4)]
    sums = [0] * 16
    for at, (i, j) in zip(itertools.count(0, _CELL), monomials):
        sums[_PRODUCTS[s[i]][s[j]]] ^= int.from_bytes(cells[at : at + _CELL])
    image = 0
    for factor, vector in enumerate(sums):
        image ^= _scale(vector, factor)
    return image.to_bytes(_CELL) == hashlib.shake_256(message + signature[80:]).digest(_CELL)
