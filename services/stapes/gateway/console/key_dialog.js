// The dialog that prompts for an API key.

import { formatSentence } from "./alerts.js";

/** Resolves once `verifyKey` accepts an entered key. Rejects if the dialog is dismissed. */
export function promptForKey(verifyKey) {
  const dialog = document.querySelector("#key");
  const [input, errorText] = dialog.querySelectorAll("input, .error-message");
  return new Promise((resolve, reject) => {
    // The dialog can be dismissed, so that text and audio can still be saved.
    dialog.onclose = () => reject(new Error("This server needs a key."));
    dialog.querySelector("form").onsubmit = async (event) => {
      event.preventDefault();
      try {
        const key = input.value.trim();
        if (!/^[\w.~+-]+$/.test(key)) throw new Error("That is not a key.");
        await verifyKey(key);
      } catch (error) {
        errorText.textContent = formatSentence(error.message);
        input.select();
        return;
      }
      input.value = errorText.textContent = "";
      resolve();
      dialog.close();
    };
    dialog.showModal();
  });
}
