"""A small corpus of notes, for n-gram models."""

NOTES = [
    "She has pyelonephritis with mild thrombocytopenia. There is no splenomegaly.",
    "He has a cough. He has a fever. The wound is in good condition. Continue to monitor.",
    "Seen in the Quillmoor clinic by Dr. Henderson. Vitamin D is low.",
    "Continue hydralazine at night. Give 15 mg daily. She denies chest pain and nausea.",
] * 4
