"""Validates `EntityConfig` and `NoteConfig` for the gateway and the notes service."""

from stapes.errors import InvalidInputError
from stapes.protocol.validation import validate_length
from stapes.v1.clinical_pb2 import EntityConfig, NoteConfig

TEMPLATE_NAMES = ("soap", "anamnesis")
CLINICAL_TYPES = ("DRUG", "ADVERSE_REACTION", "DISEASE", "SYMPTOM", "FINDING")
MAX_CUSTOM_TYPES = 20
MAX_CUSTOM_ITEMS = 10_000
MAX_SECTIONS = 30


def validate_entity_config(config: EntityConfig) -> None:
    validate_length("custom_types", config.custom_types, MAX_CUSTOM_TYPES)
    if sum(len(t.items) for t in config.custom_types) > MAX_CUSTOM_ITEMS:
        raise InvalidInputError(f"custom_types exceeds the limit of {MAX_CUSTOM_ITEMS:,} items")
    used_names = set(CLINICAL_TYPES)
    for i, custom_type in enumerate(config.custom_types):
        _validate_text(f"custom_types[{i}].name", custom_type.name, 50)
        if custom_type.name.upper() in used_names:
            raise InvalidInputError(f"custom_types[{i}].name duplicates another type's name")
        used_names.add(custom_type.name.upper())
        if not custom_type.items:
            raise InvalidInputError(f"custom_types[{i}].items is empty")
        for j, item in enumerate(custom_type.items):
            _validate_text(f"custom_types[{i}].items[{j}]", item, 200)


def validate_note_config(config: NoteConfig, has_llm: bool) -> None:
    if config.llm and not has_llm:
        raise InvalidInputError("llm: the server has no LLM")
    if config.template_name not in ("", *TEMPLATE_NAMES):
        raise InvalidInputError(f"template_name must be {' or '.join(TEMPLATE_NAMES)}")
    if config.HasField("custom_template"):
        template = config.custom_template
        validate_length("custom_template.title", template.title, 200)
        validate_length("custom_template.sections", template.sections, MAX_SECTIONS)
        if not template.sections:
            raise InvalidInputError("custom_template.sections is empty")
        for i, section in enumerate(template.sections):
            _validate_text(f"custom_template.sections[{i}].title", section.title, 200)
            validate_length(f"custom_template.sections[{i}].description", section.description, 1000)


def _validate_text(field_name: str, text: str, max_length: int) -> None:
    validate_length(field_name, text, max_length)
    if not any(map(str.isalnum, text)):
        raise InvalidInputError(f"{field_name} has no letter or digit")
