// The profile name is a text field, since a key may use a profile without the scope to list them.

const field = document.querySelector("#profile");

field.value = localStorage.getItem("profile") ?? "";
field.onchange = () => localStorage.setItem("profile", getProfile());

export const getProfile = () => field.value.trim().toLowerCase();
