// The rule's form works without this. It narrows each picker to what fits, and reads the rule back.
"use strict";

{
  const form = document.querySelector(".rule-form");
  const PAUSE_MS = 300;

  // What is chosen stays on offer, so that narrowing never changes a rule.
  const offer = (option, fits) => (option.hidden = option.disabled = !fits && !option.selected);

  const narrow = (changed) => {
    const connector = form.elements.connector?.value;
    for (const option of form.querySelectorAll("option[data-connectors^='[']")) {
      offer(option, !connector || connector === "(other)" || JSON.parse(option.dataset.connectors).includes(connector));
    }
    for (const row of form.querySelectorAll(".condition")) {
      const [subject, operator] = row.querySelectorAll("select");
      const { operators, hint = "" } = subject.selectedOptions[0].dataset;
      const fitting = operators ? operators.split(" ") : null;
      if (changed === subject && fitting && !fitting.includes(operator.value)) operator.value = fitting[0];
      for (const option of operator.options) offer(option, !fitting || fitting.includes(option.value));
      row.querySelector(".hint").textContent = hint;
    }
  };

  const query = () => {
    const entries = new URLSearchParams(new FormData(form));
    for (const name of ["csrfmiddlewaretoken", "form_id"]) entries.delete(name);
    return entries;
  };

  let timer, latest;
  const readBack = async () => {
    const request = (latest = fetch(`${form.dataset.preview}&${query()}`, { redirect: "error" }));
    const html = await request.then((reply) => (reply.ok ? reply.text() : ""), () => "");
    // A sentence that is out of date would be worse than none.
    if (request === latest) document.getElementById("preview").innerHTML = html || "<p class='muted'>Save the rule to read it.</p>";
  };

  form.addEventListener("input", (event) => {
    narrow(event.target);
    clearTimeout(timer);
    timer = setTimeout(readBack, PAUSE_MS);
  });
  narrow();
  // Back and Reload bring back entries that the server has not seen.
  if (performance.getEntriesByType("navigation")[0]?.type !== "navigate") readBack();
}
