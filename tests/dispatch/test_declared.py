"""Operators declared in Python, and their factories."""

import abc
import array
import json
import types

import numpy as np
import pytest

import cpugate
from support.specimens import failure, plugin, with_plugins


class Dialect:
    @cpugate.declare("decl::scale")
    class Scale(cpugate.Op):
        schema = "(f32[n] x, f32 by = 1) -> f32[n]"

        @staticmethod
        def reference(x, by):
            return x * np.float32(by)

    class Inner:
        @cpugate.declare("decl::constant")
        class Constant(cpugate.Op):
            def __init__(self, value):
                self.value = value

            @staticmethod
            def create(value):
                return Dialect.Inner.Constant(int(value))

    class Undeclared(Scale):
        pass


FORM = {"version": 1, "name": "decl::scale", "attributes": {"by": 2}, "location": "model.py:12"}


def test_an_operator_is_built_from_its_external_form_and_gives_it_back():
    for form in (FORM, json.dumps(FORM)):
        op = cpugate.op_factory(Dialect)(form)
        assert type(op) is Dialect.Scale
        assert op(array.array("f", [1, 2])).tolist() == [2, 4]
        assert op.externalize() == FORM


def test_create_is_preferred_and_a_constructed_operator_round_trips():
    factory = cpugate.op_factory(Dialect)
    assert factory({"name": "decl::constant", "attributes": {"value": "7"}}).value == 7
    assert factory(Dialect.Inner.Constant(3).externalize()).value == 3


def test_the_location_is_kept_for_errors():
    with pytest.raises(cpugate.ArgumentError, match=r"^model\.py:12: decl::scale: argument 'x'"):
        cpugate.op_factory(Dialect)(FORM)("text")
    with pytest.raises(
        cpugate.SchemaError, match=r"^m\.py:3: decl::constant can't be built.*value"
    ):
        cpugate.op_factory(Dialect)({"name": "decl::constant", "location": "m.py:3"})


def test_a_factory_is_made_once_and_chains():
    module = types.ModuleType("other")
    source = "import cpugate\n@cpugate.declare('other::op')\nclass Other(cpugate.Op): pass"
    exec(source, vars(module))
    module.Imported = Dialect.Scale
    first, second = cpugate.op_factory(module), cpugate.op_factory(Dialect)
    assert first is cpugate.op_factory(module)
    assert first(FORM) is None
    assert [type((first | second)(form)) for form in (FORM, {"name": "other::op"})] == [
        Dialect.Scale,
        module.Other,
    ]


@pytest.mark.parametrize(
    ("name", "bases", "members", "fault"),
    [
        ("_Hidden", (cpugate.Op,), {}, "is private"),
        ("Stranger", (), {}, "is no subclass of cpugate.Op"),
        ("Bound", (cpugate.Op,), {"create": lambda self: None}, "not a static method"),
        ("Classy", (cpugate.Op,), {"create": classmethod(lambda cls: None)}, "not a static method"),
        ("Abstract", (cpugate.Op, abc.ABC), {"run": abc.abstractmethod(lambda: 0)}, "is abstract"),
        ("Unnamed", (cpugate.Op,), {"__init__": lambda self, x, /: None}, "'x' can't"),
    ],
)
def test_a_wrong_class_is_refused_by_name_when_the_factory_is_made(name, bases, members, fault):
    cls = types.new_class(
        name, bases, exec_body=lambda body: body.update(members, __module__=__name__)
    )
    container = type("Container", (), {name: cpugate.declare("decl::wrong")(cls)})
    with pytest.raises(cpugate.SchemaError, match=f"{name}, declared as decl::wrong, .*{fault}"):
        cpugate.op_factory(container)


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("{", "is JSON"),
        ([], "an object with a 'name'"),
        ({**FORM, "version": 2}, "has version 2"),
        ({**FORM, "attributes": []}, "must be of type dict"),
        ({"name": "decl::scale", "atributes": {}}, "did you mean 'attributes'"),
    ],
)
def test_a_wrong_form_names_its_cause(form, cause):
    with pytest.raises(cpugate.SchemaError, match=cause):
        cpugate.op_factory(Dialect)(form)


DECLARE = """
@cpugate.declare("demo::value")
class Value(cpugate.Op):
    schema = "() -> {}"
    reference = staticmethod(lambda: 0)
"""


def test_the_reference_runs_where_no_build_fits(tmp_path):
    plugin(tmp_path / "demo.so", 3, "x86-64-v3")
    code = DECLARE.format("i32") + "print(cpugate.ops.demo.value(), cpugate.ops.demo.value.key)"
    assert with_plugins(tmp_path, code, cpu="Nehalem").stdout == "0 reference\n"
    assert with_plugins(tmp_path, code, cpu="Haswell").stdout == "3 demo.so\n"


def test_a_reference_must_agree_with_the_plugin_in_either_order(tmp_path):
    plugin(tmp_path / "demo.so", 1)
    declare, call = f"exec({DECLARE.format('f64')!r})", "cpugate.ops.demo.value()"
    for steps in ((declare, call), (call, declare)):
        message = failure(tmp_path, "; ".join(steps))
        assert "-> i32 at" in message and "-> f64 at <string>:2" in message


def test_a_reference_whose_result_has_the_wrong_shape_is_caught():
    with (
        cpugate.ops.decl.scale.override(lambda x, by: x[1:]),
        pytest.raises(cpugate.KernelError, match="n is 1 here"),
    ):
        cpugate.ops.decl.scale(np.ones(2, "f4"))
