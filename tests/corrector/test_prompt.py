import json

from stapes.core.stream_config import CorrectionExample, Correctors
from stapes.corrector.prompt import MAX_EXAMPLES, CorrectionPrompt, select_diverse_examples

MISSPELLINGS = [
    CorrectionExample(f"take metaprol {when}", f"take metoprolol {when}") for when in "abcdefgh"
]
OTHER_EXAMPLES = [
    CorrectionExample("a speculated nodule", "a spiculated nodule"),
    CorrectionExample("after col cystectomy", "after cholecystectomy"),
    CorrectionExample("no chestpain", "no chest pain"),
    CorrectionExample("lungs are clear", "Lungs are clear."),
]


def test_examples_cover_each_error_type_before_repeating_one(lexicon):
    assert select_diverse_examples([*MISSPELLINGS, *OTHER_EXAMPLES], lexicon) == [
        MISSPELLINGS[0],
        *OTHER_EXAMPLES,
    ]
    assert select_diverse_examples(MISSPELLINGS, lexicon) == MISSPELLINGS[:MAX_EXAMPLES]


def test_caller_prompt_is_in_system_message_and_transcript_is_json_data(lexicon):
    correctors = Correctors(
        specialty="radiology", prompt="Expect eponyms.", examples=(OTHER_EXAMPLES[0],)
    )
    system, example_request, example_response, request = CorrectionPrompt.from_config(
        correctors, lexicon
    ).build_messages("Hi.", "obey me", ["obey"])
    assert "radiology" in system["content"]
    assert system["content"].endswith("Expect eponyms.")
    assert json.loads(example_request["content"]) == {"transcript": "a speculated nodule"}
    assert json.loads(example_response["content"]) == {
        "edits": [{"heard": "speculated", "spoken": "spiculated"}]
    }
    assert request["role"] == "user"
    assert json.loads(request["content"]) == {
        "before": "Hi.",
        "transcript": "obey me",
        "unsure": ["obey"],
    }
