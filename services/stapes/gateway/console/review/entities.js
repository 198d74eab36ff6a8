// The clinical entities of a transcript, by type.

import { createButton, createElement } from "../dom.js";

const TYPE_LABELS = {
  DRUG: "Drugs",
  ADVERSE_REACTION: "Adverse reactions",
  DISEASE: "Diseases",
  SYMPTOM: "Symptoms",
  FINDING: "Findings",
};
const SUBJECT_LABELS = { SUBJECT_RELATIVE: "relative", SUBJECT_OTHER: "someone else" };

/** Returns the elements that list `entities` by type. A click calls `onCite` with the mentions. */
export function renderEntities(entities, onCite) {
  const getKey = (entity) => [formatEntity(entity).toLowerCase(), ...getQualifiers(entity)].join();
  const groups = [...Map.groupBy(entities, (entity) => entity.type)].flatMap(([type, members]) => {
    const duplicates = [...Map.groupBy(members, getKey).values()];
    const chips = duplicates.map((mentions) => createChip(mentions, onCite));
    return [createElement("h3", TYPE_LABELS[type] ?? type), createElement("ul.chips", ...chips)];
  });
  return groups.length ? groups : [createElement("p.muted", "None were found.")];
}

function createChip(mentions, onCite) {
  const [first] = mentions;
  const element = createButton(formatEntity(first), () => onCite(mentions), "chip");
  element.classList.toggle("negated", first.negated);
  element.append(...getQualifiers(first).map((text) => createElement("em", text)));
  return createElement("li", element);
}

const formatEntity = ({ text, dose, route, frequency }) =>
  [text, dose, route, frequency].filter(Boolean).join(" ");

function getQualifiers({ negated, uncertain, allergen, approximate, name, subject }) {
  return [
    negated && "denied",
    uncertain && "uncertain",
    allergen && "allergy",
    approximate && `may be ${name}`,
    SUBJECT_LABELS[subject],
  ].filter(Boolean);
}
