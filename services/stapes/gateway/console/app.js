// Creates the three views, and registers the page's event handlers.

import { signIn } from "./api.js";
import { ConversationView } from "./review/conversation.js";
import { DictationView } from "./dictation/view.js";
import { LANGUAGES } from "./languages.js";
import { RecordingsView } from "./review/recordings.js";

const picker = document.querySelector("#language");
const getLanguage = () => picker.value;
const tabs = [...document.querySelectorAll("[role=tab]")];
const getPanel = (tab) => document.getElementById(tab.getAttribute("aria-controls"));

for (const [value, { name }] of Object.entries(LANGUAGES)) picker.add(new Option(name, value));
picker.value = [localStorage.getItem("language"), "en"].find((code) => code in LANGUAGES);

const views = [DictationView, ConversationView, RecordingsView].map(
  (View, index) => new View(getPanel(tabs[index]), getLanguage),
);
let currentIndex = 0;

function showTab(index) {
  currentIndex = index;
  for (const tab of tabs) {
    const isCurrent = tab === tabs[index];
    tab.ariaSelected = isCurrent;
    tab.tabIndex = isCurrent ? 0 : -1;
    getPanel(tab).hidden = !isCurrent;
  }
  views[index].refreshView?.();
}

tabs.forEach((tab, index) => {
  tab.onclick = () => showTab(index);
  tab.onkeydown = ({ key }) => {
    const step = { ArrowLeft: tabs.length - 1, ArrowRight: 1 }[key];
    if (!step) return;
    showTab((index + step) % tabs.length);
    tabs[currentIndex].focus();
  };
});

picker.onchange = () => {
  localStorage.setItem("language", getLanguage());
  views[currentIndex].refreshView?.();
};

addEventListener("keydown", (event) => {
  if (event.key !== "F2" || event.repeat || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  views[currentIndex].recorder?.toggleRecording();
});

addEventListener("beforeunload", (event) => {
  if (views.some((view) => view.hasUnsavedWork)) event.preventDefault();
});

// By default, a file that is dropped outside the drop target replaces the page.
for (const name of ["dragover", "drop"]) {
  addEventListener(name, (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
}

// An unhandled error is shown in the current view.
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  views[currentIndex].alerts.showError(event.reason.message);
});

showTab(0);
signIn();
