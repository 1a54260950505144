// Sends each file when it is chosen. The form then holds only its path, which drafts.js keeps as it
// does typed text, and a file that a proxy refuses cannot take the other entries with it.
"use strict";

for (const form of document.querySelectorAll("form:has(.sf-file)")) {
  let queue = Promise.resolve();
  let unsent = 0;
  let pressed = null;

  const send = async (field, name, file) => {
    const refusal = (why) => ({ [`${name}:refused`]: [`The file ${file.name} ${why}`] });
    if (file.size > Number(field.dataset.mostBytes)) return refusal(field.dataset.tooLarge);
    const body = new FormData();
    body.set("form_id", form.elements.form_id.value);
    body.set(name, file.slice(), file.name);
    try {
      const address = form.getAttribute("action") ?? location.href;
      const reply = await fetch(address, { method: "POST", body, headers: { "X-Upload": "1" } });
      return reply.status === 413 ? refusal("is too large for a proxy in front of this site.") : await reply.json();
    } catch {
      return refusal("could not be sent. Choose it again.");
    }
  };

  for (const field of form.querySelectorAll(".sf-file")) {
    const [held, picker] = field.querySelectorAll("input:is([hidden], [type=file])");
    const [list, status] = field.querySelectorAll("ul, [role=status]");
    const drawn = new Map([...list.children].map((row) => [row.dataset.path, row]));

    const rowOf = (path) => {
      const row = drawn.get(path) ?? field.querySelector("template").content.firstElementChild.cloneNode(true);
      row.dataset.path = path;
      if (!drawn.has(path)) for (const name of row.querySelectorAll("bdi")) name.textContent = path.split("/").pop();
      if (!path.startsWith(field.dataset.empty)) row.querySelector(".badge")?.remove();
      return row.cloneNode(true);
    };
    const paths = () => JSON.parse(held.value);
    const draw = () => list.replaceChildren(...paths().map(rowOf));
    const hold = (changed) => {
      held.value = JSON.stringify(changed);
      held.dispatchEvent(new Event("input", { bubbles: true }));
      draw();
    };
    const clearErrors = () => {
      for (const old of field.querySelectorAll(".error")) old.remove();
      picker.removeAttribute("aria-invalid");
    };
    // The server is told too, so that the form is not sent without this file unnoticed.
    const refuse = (why) => {
      const error = Object.assign(document.createElement("p"), { className: "error", role: "alert", textContent: why });
      error.append(Object.assign(document.createElement("input"), { type: "hidden", name: `${picker.name}:refused`, value: why }));
      list.before(error);
    };

    const upload = async (file) => {
      status.textContent = `Sending ${file.name}…`;
      const entries = await send(field, picker.name, file);
      entries[`${picker.name}:refused`]?.forEach(refuse);
      for (const path of entries[`${picker.name}:added`] ?? []) {
        hold(picker.multiple ? [...paths().filter((other) => other !== path), path] : [path]);
      }
      status.textContent = "";
      if (--unsent || !pressed) return;
      const { submitter } = pressed;
      pressed = null;
      form.requestSubmit(submitter);
    };

    picker.addEventListener("change", () => {
      clearErrors();
      for (const file of picker.files) {
        unsent++;
        queue = queue.then(() => upload(file));
      }
      picker.value = "";
    });
    list.addEventListener("click", (event) => {
      const row = event.target.closest("button")?.closest("li");
      if (!row) return;
      event.preventDefault();
      clearErrors();
      hold(paths().filter((path) => path !== row.dataset.path));
      picker.focus();
    });
    draw();
    if (picker.files.length) picker.dispatchEvent(new Event("change")); // Chosen before this script ran.
  }

  form.addEventListener("submit", (event) => {
    if (!unsent) return;
    event.preventDefault();
    pressed = event;
  });
}
