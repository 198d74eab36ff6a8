// For each language: the standard commands to show as hints, and the editor's templates.
// "Next field" selects the next text in square brackets.

export const LANGUAGES = {
  en: {
    name: "English",
    commandHints: [
      "scratch that",
      "undo",
      "select …",
      "cap that",
      "spell that …",
      "next field",
      "go to …",
      "stop listening",
    ],
    templateHint: "insert …",
    templates: {
      "progress note":
        "Subjective:\n[history]\n\nObjective:\n[findings]\n\nAssessment:\n[diagnosis]\n\nPlan:\n[plan]",
      "radiology report": "Findings:\n[findings]\n\nImpression:\n[impression]",
    },
  },
  de: {
    name: "Deutsch",
    commandHints: [
      "streich das",
      "rückgängig",
      "markiere …",
      "schreib das groß",
      "buchstabiere das …",
      "nächstes Feld",
      "gehe zu …",
      "Diktat beenden",
    ],
    templateHint: "Vorlage … einfügen",
    templates: {
      Verlauf:
        "Anamnese:\n[Anamnese]\n\nBefund:\n[Befund]\n\nBeurteilung:\n[Diagnose]\n\nProcedere:\n[Plan]",
    },
  },
  fr: {
    name: "Français",
    commandHints: [
      "efface ça",
      "annule ça",
      "sélectionne …",
      "mets ça en majuscule",
      "épelle ça …",
      "champ suivant",
      "aller à …",
      "arrête la dictée",
    ],
    templateHint: "insère …",
    templates: {
      consultation:
        "Motif de consultation :\n[motif]\n\nExamen clinique :\n[examen]\n\nConclusion :\n[diagnostic]\n\nConduite à tenir :\n[plan]",
    },
  },
  pt: {
    name: "Português",
    commandHints: [
      "apagar isso",
      "desfazer",
      "selecionar …",
      "colocar em maiúscula",
      "soletrar isso …",
      "próximo campo",
      "ir para …",
      "parar de ouvir",
    ],
    templateHint: "inserir …",
    templates: {
      consulta:
        "Queixa principal:\n[queixa]\n\nExame físico:\n[exame]\n\nAvaliação:\n[diagnóstico]\n\nPlano:\n[plano]",
    },
  },
  nb: {
    name: "Norsk",
    commandHints: [
      "stryk det",
      "angre",
      "marker …",
      "stor forbokstav",
      "stav det …",
      "neste felt",
      "gå til …",
      "slutt å lytte",
    ],
    templateHint: "sett inn …",
    templates: {
      notat:
        "Aktuelt:\n[sykehistorie]\n\nFunn:\n[funn]\n\nVurdering:\n[diagnose]\n\nTiltak:\n[plan]",
    },
  },
};
