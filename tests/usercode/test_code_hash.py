import pytest

from mcengine.usercode.code_hash import Reach

SOURCE = '''
"""A study."""
import numpy as np
from mcengine import plugin

SCALE = 2.0
TABLE = {"a": 1}
OTHER = np.sqrt(3)

def helper(x):
    return SCALE * x + TABLE["a"]

@plugin.method
def own(means, k=1):
    """Its words."""
    return plugin.LinearRule(helper(means[1]), bias=float(f"{k:>{k}}"))  # a remark

@plugin.claim(method="own")
def rate(n):
    return OTHER / n
'''


def reach_digest(source, name, others=()):
    return Reach(source, others).digest(name)


def test_the_hash_is_the_same_in_every_release_and_on_every_python():
    assert reach_digest(SOURCE, "own") == "dad44031"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# a remark", "# another"),
        ("SCALE = 2.0\n", 'SCALE = 2.0\n"""Beside OTHER."""\n'),
        ("np.sqrt(3)", "np.log2(3)"),
        ("Its words", "Other words"),
        ("A study", "My study"),
        ("SCALE * x + ", "(SCALE*x) + \\\n        "),
        ('["a"]', "['a']"),
        ("OTHER / n", "OTHER / n**2"),
        ("np.sqrt(3)", "np.log(4)"),
        ('method="own"', 'method="lda"'),
        ("import numpy as np", "import numpy as np, math"),
        ("OTHER / n\n", "OTHER / n\n\nif __name__ == '__main__':\n    print(own(1))\n"),
    ],
)
def test_what_the_function_cannot_reach_does_not_count(old, new):
    assert old in SOURCE
    assert reach_digest(SOURCE.replace(old, new), "own") == reach_digest(SOURCE, "own")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("k=1", "k=2"),
        ("SCALE = 2.0", "SCALE = 2"),
        ("SCALE * x", "SCALE / x"),
        ("OTHER = ", "SCALE = 3.0\nOTHER = "),
        ("OTHER = ", "SCALE += 1\nOTHER = "),
        ("OTHER = ", "TABLE['a'] = 2\nOTHER = "),
        ("OTHER = ", "TABLE.update(a=2)\nOTHER = "),
        ("OTHER = ", "_ = TABLE.pop('a')\nOTHER = "),
        ("OTHER = ", "np.seterr(all='raise')\nOTHER = "),
        ("OTHER = ", "from math import *\nOTHER = "),
        ("OTHER = ", "class Sly:\n    TABLE['a'] = 2\nOTHER = "),
        ("OTHER = ", "@TABLE.setdefault\ndef registered(): pass\nOTHER = "),
        ("OTHER = ", "@TABLE.method\ndef registered(): pass\nOTHER = "),
        ("OTHER = ", "_ = np.sqrt(TABLE, out=TABLE)\nOTHER = "),
    ],
)
def test_what_could_change_its_results_counts(old, new):
    assert reach_digest(SOURCE.replace(old, new), "own") != reach_digest(SOURCE, "own")


def test_a_local_name_and_the_files_own_path_reach_no_claim():
    source = SOURCE.replace(
        "    return SCALE", "    rate = Path(__file__)\n    return rate * SCALE"
    )
    assert reach_digest(source, "own") == reach_digest(source.replace("/ n", "* n"), "own")


def test_code_that_looks_names_up_counts_whole_and_so_do_other_modules():
    source = SOURCE.replace("helper(means[1])", "globals()['rate'](means[1])")
    assert reach_digest(source, "own") != reach_digest(source.replace("/ n", "* n"), "own")
    assert (
        len({reach_digest(SOURCE, "own", [text]) for text in ("k = 1", "k=1  # one", "k = 2")}) == 2
    )


def test_a_name_in_a_text_counts():
    source = SOURCE.replace("helper(means[1])", "means.query('x > @SCALE')")
    assert reach_digest(source, "own") != reach_digest(source.replace("2.0", "9.0"), "own")


def test_a_class_that_may_register_itself_counts():
    source = SOURCE + "class Flip(Base):\n    sign = 1"
    base = "class Base:\n    def __init_subclass__(cls): TABLE[cls.__name__] = cls\n"
    for before, others, counts in (("", [], False), (base, [], True), ("", [base], True)):
        texts = (before + source + digit for digit in "12")
        assert (len({reach_digest(text, "own", others) for text in texts}) == 2) == counts


def test_the_wording_of_a_metric_does_not_count():
    plain = SOURCE.replace("plugin.method", "plugin.metric")
    worded = plain.replace("plugin.metric", 'plugin.metric(better="lower", label="OTHER")')
    assert reach_digest(plain, "own") == reach_digest(worded, "own")
