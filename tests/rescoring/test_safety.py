import pytest

from stapes.language import load_language
from stapes.rescoring.safety import SafetyRules, SafetyViolation

# The words in brackets are replaced.
CASES = [
    ("give [fifteen] milligrams", "fifty", SafetyViolation.VALUE),
    ("give [to] milligrams", "two", SafetyViolation.VALUE),
    ("start [a ten olol]", "atenolol", SafetyViolation.VALUE),
    ("five [milligrams] daily", "micrograms", SafetyViolation.VALUE),
    ("in [milligrams]", "micrograms", SafetyViolation.VALUE),
    ("five [milligrams daily]", "daily", SafetyViolation.VALUE),
    ("five [milcrograms]", "milligrams", SafetyViolation.VALUE),
    ("five [mills]", "milligrams", SafetyViolation.VALUE),
    ("on [march] third", "may", SafetyViolation.VALUE),
    ("take [twotablets]", "tablets", SafetyViolation.VALUE),
    ("give [20mg] now", "morphine", SafetyViolation.VALUE),
    ("there is [no dule]", "nodule", SafetyViolation.MEANING),
    ("there is [noedema]", "edema", SafetyViolation.MEANING),
    ("there is [know] edema", "no", SafetyViolation.MEANING),
    ("the [left] knee", "right", SafetyViolation.MEANING),
    ("a [cleft] palate", "left", SafetyViolation.MEANING),
    ("has [hypokalemia]", "hyperkalemia", SafetyViolation.MEANING),
    ("has [hypokaleemia]", "hyperkalemia", SafetyViolation.MEANING),
    ("has [hyperotension]", "hypertension", SafetyViolation.MEANING),
    ("weak [abduction]", "adduction", SafetyViolation.MEANING),
    ("she is [afebril]", "febrile", SafetyViolation.MEANING),
    ("a [nondisplased] fracture", "displaced", SafetyViolation.MEANING),
    ("it is [a typical]", "atypical", SafetyViolation.MEANING),
    ("she is [asymptomatic]", "a symptomatic", SafetyViolation.MEANING),
    ("take it [twice] daily", "once", SafetyViolation.MEANING),
    ("methotrexate [weekly]", "daily", SafetyViolation.MEANING),
    ("hepatitis [b]", "c", SafetyViolation.MEANING),
    ("continue [hydroxyzine]", "hydralazine", SafetyViolation.DRUG),
    ("continue [warfarin and]", "warfare", SafetyViolation.DRUG),
    ("[fever comma] cough", "feverish", SafetyViolation.COMMAND),
    ("done new [line]", "lime", SafetyViolation.COMMAND),
    ("start [metaprool] five milligrams", "metoprolol", None),
    ("a [col cystectomy]", "cholecystectomy", None),
    ("a [mammo gram]", "mammogram", None),
    ("a [colon oscopy]", "colonoscopy", None),
    ("has [new monia]", "pneumonia", None),
    ("has [hypothyrodism]", "hypothyroidism", None),
    ("has [microorbuminuria]", "microalbuminuria", None),
    ("a [non displaced] fracture", "nondisplaced", None),
    ("nine grams per [decillitor]", "deciliter", None),
    ("start [aciclovir]", "acyclovir", None),
    ("fever [kama] cough", "comma", None),
]


@pytest.mark.parametrize(("sentence", "replacement", "violation"), CASES)
def test_safety_rules_classify_violation(lexicon, sentence, replacement, violation):
    before, old, after = (part.split() for part in sentence.replace("]", "[").split("["))
    rules = SafetyRules(load_language("en"), lexicon)
    assert rules.find_violation(before, old, replacement.split(), after) is violation
