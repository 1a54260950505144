// Keeps what is typed in a form, for this entry in the tab's history, so that Back and Reload show it.
// Browsers do some of this themselves: by position, for only some fields, or not at all.
"use strict";

{
  const entry = history.state?.entry ?? `${Date.now()} ${Math.random()}`;
  const remember = () => history.replaceState({ entry }, "");
  remember();
  addEventListener("hashchange", remember);

  const account = document.querySelector(".whoami a")?.textContent;
  const placeOf = (form) => `draft ${entry} ${account} ${form.getAttribute("action")}`;
  const isTick = (field) => field.type === "checkbox" || field.type === "radio";
  const keyOf = (field) => JSON.stringify(isTick(field) ? [field.name, field.value] : [field.name]);
  const fieldsOf = (within) => [
    ...within.querySelectorAll(":is(input, textarea, select)[name]:not([type=hidden], [type=file], [autocomplete=one-time-code])"),
  ];

  const property = (field) => (isTick(field) ? "checked" : "value");
  const asDrawn = (field) => {
    if (field.options) return (field.querySelector("[selected]") ?? field.options[0])?.value;
    return isTick(field) ? field.defaultChecked : field.defaultValue;
  };

  // A list's fields are named by position, and a colleague may put another row in that place.
  const rowOf = (field) => {
    const row = field.closest(".sf-row:not(.sf-row *)");
    return row && JSON.stringify(fieldsOf(row).map(asDrawn));
  };

  // Only what was changed is kept, so that every other field shows what the server says now.
  const save = (form, id) => {
    const changes = fieldsOf(form)
      .filter((field) => field[property(field)] !== asDrawn(field))
      .map((field) => ({
        key: keyOf(field),
        row: rowOf(field),
        value: field[property(field)],
        label: field.labels[0]?.textContent.trim() ?? field.getAttribute("aria-label") ?? field.dataset.label,
      }));
    sessionStorage.removeItem(placeOf(form));
    // An untouched form is a new request after Back, unless a second one would do harm.
    if (changes.length || "keepId" in form.dataset) sessionStorage.setItem(placeOf(form), JSON.stringify({ changes, id }));
  };

  const restore = (form) => {
    const { changes = [], id } = JSON.parse(sessionStorage.getItem(placeOf(form))) ?? {};
    const fields = new Map(fieldsOf(form).map((field) => [keyOf(field), field]));
    const lost = [];
    for (const { key, row, value, label } of changes) {
      const field = fields.get(key);
      const isOffered = !field?.options || [...field.options].some((option) => option.value === value);
      if (field && isOffered && rowOf(field) === row) {
        field[property(field)] = value;
        field.closest("details")?.setAttribute("open", "");
      } else if (typeof value === "string" && value) lost.push(`${label}: ${value}`);
    }
    // Sending the same entries once more is then a repeat, as from a page that the browser kept.
    if (id) form.elements.form_id.value = id;
    else if (lost.length) {
      const notice = Object.assign(document.createElement("p"), { className: "notice warn prose", role: "alert" });
      notice.textContent = ["This page has changed, and no longer has a place for what you had entered.", ...lost].join("\n");
      form.before(notice);
    }
  };

  for (const form of document.querySelectorAll("main form[method=post]:not(:has([type=password]))")) {
    restore(form);
    form.setAttribute("autocomplete", "off");
    for (const type of ["input", "htmx:afterSettle"]) form.addEventListener(type, () => save(form));
    form.addEventListener("submit", () => save(form, form.elements.form_id.value));
  }
  document.querySelector(".whoami form")?.addEventListener("submit", () => sessionStorage.clear());
}
