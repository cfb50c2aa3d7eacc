"""Pickles that earlier releases wrote stay readable, and new ones name only public paths."""

import base64
import io
import pickle
import zlib

import numpy
import pytest

import cpugate
from cpugate import types
from support.specimens import with_plugins

SCHEMA = "demo::f(f32[n, 4] a, mut struct{i8 x}[n*2] b, u32 seed = 7) -> f32[n]"
CONSTANT = "f32(0.5)"
TYPES = [
    "f16",
    "*(i32[2, 3])",
    "^qi5",
    "struct{u8 a, f64[2] b}",
    "qa(qfx(d=qi4 c=f32 s=0.5)x8 p=u32)",
    "bs(qu3 a, shared{qfl(d=qi6 e=qu5 c=f32) x} p=u16)",
]
# Each release pickled the list [cpugate.ops.simd.dot, SCHEMA, CONSTANT, *TYPES], with the texts
# parsed. The bytes went through zlib, then base64.
RELEASE_0_1 = """
    eNptVElv00AUTpo4TioECKqyHhASCA5UpUBUhQN7EcyBQrlW1diedEZ4q2emTaiQ4NBNmhN9XJD4b/wU3thZ7IYcIo9n
    vve+5Y2/N38NnFr+24R75oaf6m2q2FIgZEqVzycPLANzIdVeKPytJGUZVUkGp2A6UkRBrxckCg7gE5iFcQU1TJlckoiM
    KJjWRvFwCvd/wDfs1IxpxMC4AYuSXq8PZj6lGb5SLJPAXdNZHy8nGH7O1LFU01a2R5wXWUaH05IuC1nEYgXmUpWERyW2
    6qxnIhJK7LIxBAs2+o9WQHpmPhAIlSKJi+6vx8tK9xiF9KlvpZO69vjtyVYN+F3S1N4haA83Lk4xHvAFvjhaXzOLVWp+
    EqWJjgPrkMq0r6ZyWn3BwkCCuVKF7GgaKyEZYpw1e6RCcWDb3RzLmxOrqE57B+j0VkiHiVawCaRGSZ3Uj5ArvzUVwe+g
    hrni8F4mlGIxHJ+R05QMG5dbNHThICbZpzpUwK+b9iv0USHNKbUF/t44uzTUDIhrix6h5IzJHDGxp1S2CGaGX93yy0l9
    mFSeAX16++xvMdR4rrT7sGt3l427noi4PFrGTfM3OFfLpvUZo09Kc1emJQq1juQUp5DMkYaN3Lgq2fKEknCCHfsjnOBd
    0/5o43pXssI084PEMS0ptmO0E03m0v6tjIBP+OpE9OVKnrrIs7T/APe//M+/7mMrdofMFX4dAn+OV5zUSJuRq6Sdp981
    8zm/MzepnfKhFD4NYSZn7DEGrYkBC0rzGohtK4zvjdh8JU2+f2zNsVOuFYOZpNBH7MKglJdxfLwQCkg759d5KdSZm8F/
    llnlmRo3YpGXfzqqzk25NPj+ST43XXN+g9OMBW8GaRKzaTIV258ieCI0TGip/e9S1VahsM3GtUp7Tt6R/5lRrfMbKfOP
    BVv6B4paGbE=
"""
RELEASE_0_2 = """
    eNptVEtv1DAQ3lc2uxUCBFV5HhASCA6tSoGC9lLxKqosoZZyrSon8dZGeRHb7S4VEhz6knyiwwWJ/8ZPYZzsI+mSQ2Rn
    PN98833jfG/9Gji1/NmBR+aOn+o9qthSIGRKlc8nC5aBuZJqLxT+bpKyjKokg3MwXSmioNcLEgVH8BHM/BhBDVMmlyRm
    RhRMe7tYnMPjH/ANK7ViGjEwbsCipNfrg5lLaYafFMskcNd0N8fbSQ6/ZOoI1bLI9ojzKsvocArpspBFLFZgrlVJeFRi
    qe5mJiKhxD4bpyBgs/90BaRn5gKBqVIkcVH97XhbqR5jI33q29ZJXXv8/iRUA/6QtLR3DNrDwNVpjgd8ni+M9rfMQpWa
    n0RpouPAKqQy7atpO+2+YGGAdJaNs26XFSoDC3t33EZDvMQutHeEiu6GdJhoBTtAapTUSf0EOfF7U7L8AXJtFIcPMqEU
    i+H0Au2WZCyolGjqQil0rE91qIDfNp03qJei8ZQ1ZmwYZ5+GmgFxLegJtpYxmWdMZCjBFgbM8KtbfjmpDxPkmaSt92t/
    i+HFc6Xok1UbXTbuZiLi8ggZN82/MKtq+xNanJTmq0xLFN06klOcNtIgTWutcVWy6wkl4QwrslEeNzeqrn7RqImQqKDp
    bNn1Rkki08oBiGPaUuzFeAjF55l9rYwAn/MXEzGuV3zWhc+l+CLGP/9P19VnVoSUNAodj4Gv4RUnNdJh5Cbp5FOhzVzO
    78JN6qR8KIVPQ5jxH2uMk9bFgAWleQ3Enm2MH4zYfCUtfnhqRbNTrhWDGQdRX6zCoOSjcXy8EApIJ+fXfS3UhZvBf5ZZ
    5V4bN2KRl/86qspNuTT54Vk+T9pc3uY0Y8G7QZrEbOpMRfYeJk8aDRNaKv+7hNouOuywMVYp5uQV+Z+ZrnV+U2X+s2BL
    /wDrdBrY
"""
# Has a process of its own, since an operator stays registered for good.
READ_STORED = """
import pickle, sys
from cpugate.dispatch.binding import make_binder
dot, schema, constant, *kinds = pickle.loads(bytes.fromhex(sys.stdin.read()))
assert dot is cpugate.ops.simd.dot
assert schema == cpugate.types.parse_schema(str(schema))
assert kinds == [cpugate.types.parse(str(kind)) for kind in kinds]
make_binder(schema)
print(schema, constant, *kinds, [kind.size for kind in kinds], sep="\\n")
"""


class Recorder(pickle.Unpickler):
    """Notes the path of each class and function that a pickle names."""

    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.paths = set()

    def find_class(self, module, name):
        self.paths.add(f"{module}.{name}")
        return super().find_class(module, name)


@pytest.mark.parametrize("text", [RELEASE_0_1, RELEASE_0_2], ids=["0.1", "0.2"])
def test_a_pickle_of_an_earlier_release_is_read(text, simd):
    data = zlib.decompress(base64.b64decode(text))
    *texts, sizes = with_plugins(simd, READ_STORED, input=data.hex()).stdout.splitlines()
    assert texts == [SCHEMA, CONSTANT, *TYPES]
    assert sizes == "[2, 8, 16, 24, 4, 2]"


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_types_schemas_and_functions_are_pickled_by_public_names(protocol):
    values = [types.parse_schema(SCHEMA), types.parse_constant(CONSTANT)]
    values += [types.parse(text) for text in TYPES]
    values += [cpugate.scan, cpugate.host, cpugate.load_library, types.parse]
    recorder = Recorder(pickle.dumps(values, protocol))
    assert recorder.load() == values
    public = {f"cpugate.{name}" for name in cpugate.__all__}
    public |= {f"cpugate.types.{name}" for name in types.__all__}
    assert recorder.paths <= public


def test_a_struct_has_its_layout_after_a_round_trip():
    struct = pickle.loads(pickle.dumps(types.parse("struct{u8 a, f64 b}")))
    assert struct.size == numpy.dtype("u1, f8", align=True).itemsize


def test_an_operator_and_its_namespace_are_pickled_by_their_public_path(simd):
    write = "import pickle; print(pickle.dumps([cpugate.ops.simd, cpugate.ops.simd.dot]).hex())"
    data = bytes.fromhex(with_plugins(simd, write).stdout)
    assert data.count(b"cpugate") == data.count(b"cpugate.ops:simd") == 2
    read = f"import pickle; simd, dot = pickle.loads({data!r}); print(simd.dot is dot, dot.name)"
    assert with_plugins(simd, read).stdout == "True simd::dot\n"
