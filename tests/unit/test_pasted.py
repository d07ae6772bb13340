"""No command is printed unless a test in tests/pool/pastes runs it on real daemons."""

import ast
import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import htcondor_medic
from htcondor_medic import commands
from htcondor_medic.cli.main import COMMANDS
from tests.pool import pastes
from tests.pool.pastes import test_sentences
from tests.pool.pastes.harness import fits

SOURCE = Path(htcondor_medic.__file__).parent
_OPTIONS = r"(?: -daemon \S*[\w}]| --?[a-z][\w:-]*)"
_SPELLED = re.compile(
    rf"""(?<![\w/`-])(?:
        condor_medic[ ](?:{"|".join(COMMANDS)})\b(?:(?<=forget)[ ]\S*[\w}}])?OPTIONS*
      | (?:cq|condor_(?!medic)[a-z_]+)(?:[ ]\{{\w*\}})?OPTIONS+
      | condor_(?:reconfig|restart|on|off|vacate|preen|master)\b(?=[ ](?:starts|stops|ends|frees)\b)
      | (?:(?<=[Rr]un[ ])|(?<=then[ ])|(?<=and[ ]))condor_(?:reconfig|restart|on|off|vacate|preen|master)\b
      | (?:condor_(?!medic)[a-z_]+|kill|rm)[ ]\{{\w*\}}
      | htcondor[ ](?:dag|job)[ ]\w+
      | (?:systemctl|sudo)[ ]\w+
      | (?:kill|pkill|rm|sed|mv|cp|ln|mkdir|chown|chmod)[ ]-\w+
      | chmod[ ](?:[ugoa]*[+-][rwx]+|[0-7]{{3}})
    )""".replace("OPTIONS", _OPTIONS.replace(" ", "[ ]")),
    re.VERBOSE,
)
"""A program with an option or a blank, or one that acts without any. "With condor_qedit" only names a program."""


def templates_of(module):
    return {name: value for name, value in vars(module).items() if isinstance(value, commands.Template)}


TEMPLATES = {**templates_of(commands), **templates_of(test_sentences)}


def is_left_out(test):
    return any(mark.name == "repeat_on_23" for mark in getattr(test, "pytestmark", ()))


def pasted_in_ci():
    modules = (importlib.import_module(one.name) for one in pkgutil.iter_modules(pastes.__path__, "tests.pool.pastes."))
    classes = [value for module in modules for name, value in vars(module).items() if name.startswith("Test")]
    tests = [
        getattr(cls, name) for cls in classes if not is_left_out(cls) for name in dir(cls) if name.startswith("test_")
    ]
    return {template for test in tests if not is_left_out(test) for template in getattr(test, "templates", ())}


def sentences(source):
    """Its strings, without docstrings and regular expressions. Each value in an f-string becomes {}."""
    nodes = list(ast.walk(ast.parse(source)))
    skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
    skipped |= {part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
    for node in nodes:
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        texts = [part.value if isinstance(part, ast.Constant) else "{}" for part in parts]
        if isinstance(node, (ast.Constant, ast.JoinedStr)) and node not in skipped and isinstance(texts[0], str):
            yield from ["".join(texts)] if not re.search(r"\\[sSdw]|\(\?", "".join(texts)) else []


def unproven(source):
    def is_proven(found):
        has_target = found.string[found.end() :].startswith(" {")
        if found[0] in test_sentences.ONLY_READ or (found[0] in test_sentences.INCOMPLETE and not has_target):
            return True
        return any(fits(commands.from_line(found[0]), template) for template in TEMPLATES.values())

    return [found[0] for sentence in sentences(source) for found in _SPELLED.finditer(sentence) if not is_proven(found)]


def test_every_template_is_pasted_by_a_test_that_ci_runs():
    pasted = pasted_in_ci()
    assert [name for name, template in TEMPLATES.items() if template not in pasted] == []


def test_every_template_is_printed_and_none_is_made_outside_the_table():
    source = "".join(path.read_text() for path in SOURCE.rglob("*.py") if path != SOURCE / "commands.py")
    assert [name for name in templates_of(commands) if not re.search(rf"\b{name}\b", source)] == []
    assert not re.findall(r"\b(?:Template|Command)\([\"'(f].*", source)


def test_no_message_spells_a_command_that_no_test_runs():
    paths = [path for path in SOURCE.rglob("*.py") if path != SOURCE / "commands.py"]
    found = [f"{path.relative_to(SOURCE)}: {line}" for path in paths for line in unproven(path.read_text())]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "sentence",
    [
        "Run condor_rm -all.",
        "Use condor_release {cluster} for that.",
        "Then run condor_off there.",
        "condor_on starts it",
        "kill -9 {pid} ends it.",
        "Use systemctl restart condor.",
        "Try condor_medic heal --yes.",
        "Run chmod +x {path}.",
        "Use htcondor dag halt.",
    ],
)
def test_such_a_command_is_noticed(sentence):
    assert unproven(f"ADVICE = f{sentence!r}")
