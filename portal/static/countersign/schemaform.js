// A half-filled date or time picker posts as blank. Tell the server, so that it asks for the rest.
document.addEventListener("formdata", (event) => {
  for (const input of event.target.querySelectorAll(".sf input")) {
    if (input.validity.badInput) event.formData.set(`${input.name}:unfinished`, "1");
  }
});
